"""Run the selected benchmarks, or all, and print the results as Markdown tables."""

import argparse
import os
import time
from importlib import import_module
from pathlib import Path

from benchmarks import data

BENCHMARKS_BY_NAME = {
    "coding": "coding.compare_lasso_solvers",
    "cliffs": "coding.compare_lasso_across_settings",
    "learning-512": "learning.compare_learners_at_512_atoms",
    "learning-2048": "learning.compare_learners_at_2048_atoms",
    "job": "learning.compare_feature_pipelines",
    "overhead": "learning.measure_dask_overhead",
    "ridge": "regression.compare_ridge_searches",
    "validation": "regression.measure_validation_cost",
    "pooling": "regression.measure_pooling_cost",
    "experiments": "regression.run_paper_experiments",
    "detect-speed": "detection.measure_speed",
    "detect-accuracy": "detection.measure_accuracy",
    "labels": "labels.measure_label_errors",
    "track-checks": "labels.measure_track_checks",
    "track-memory": "labels.measure_track_memory",
    "multipath-accuracy": "multipath.measure_simulated_accuracy",
    "multipath-real": "multipath.measure_real_accuracy",
    "multipath-speed": "multipath.measure_speed",
    "simulator": "simulator.compare_echograms",
    "codes": "models.compare_codes_with_band_energies",
    "fusion": "models.compare_with_release",
    "conflicts": "models.measure_conflict_flags",
    "self-training": "models.compare_label_sources",
    "multilaterate": "multilateration.measure_simulated_accuracy",
    "multilaterate-speed": "multilateration.measure_speed",
    "multilaterate-real": "multilateration.measure_real_accuracy",
    "head-responses": "models.measure_head_responses",
    "flags": "accuracy.measure_flag_rates",
    "transfer": "accuracy.measure_real_accuracy",
    "memory": "scale.measure_peak_memory",
    "workers": "scale.measure_parallel_speedup",
    "growth": "scale.measure_click_count_scaling",
    "projection": "projection.project_cluster_scaling",
    "start-up": "interfaces.measure_startup_time",
    "interfaces": "interfaces.measure_interfaces",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="+", choices=["all", *BENCHMARKS_BY_NAME])
    parser.add_argument(
        "--real", type=Path, help="directory of real recordings, with track.csv and hydrophones.csv"
    )
    parser.add_argument("--profile", type=Path, help="sound-speed profile of those recordings")
    parser.add_argument(
        "--dives", type=Path, help="table of real dives with the columns dive, time, x, y and depth"
    )
    parser.add_argument("--shots", type=Path, help="directory with arrivals.csv and shots.csv")
    parser.add_argument("--heads", type=Path, help=".npz file of a dummy head's impulse responses")
    parser.add_argument("--release", type=Path, help="distcachalot executable of release 0.1.0")
    return parser.parse_args()


def run_benchmark(row_name: str) -> None:
    module_name, function_name = BENCHMARKS_BY_NAME[row_name].split(".")
    print(f"\n## {row_name} ({len(os.sched_getaffinity(0))} cores)", flush=True)
    started_at = time.monotonic()
    module = import_module(f"benchmarks.{module_name}")
    getattr(module, function_name)()
    print(f"\nElapsed time: {time.monotonic() - started_at:.0f} s.", flush=True)


if __name__ == "__main__":
    arguments = parse_arguments()
    data.REAL_DIRECTORY = arguments.real
    data.PROFILE_PATH = arguments.profile
    data.DIVES_PATH = arguments.dives
    data.SHOTS_DIRECTORY = arguments.shots
    data.HEADS_PATH = arguments.heads
    data.RELEASE_PATH = arguments.release
    for row_name in BENCHMARKS_BY_NAME if "all" in arguments.rows else arguments.rows:
        run_benchmark(row_name)
