"""The accuracy of trained models on real dives: by feature, by site and by source of labels."""

import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold

import distcachalot as dc
from benchmarks import data
from benchmarks.model_surveys import get_site, join_truth, prepare_survey
from benchmarks.tables import format_percentages, print_header, print_row
from distcachalot.core.estimates import CONFLICT_FLAG
from distcachalot.core.targets import TARGETS
from distcachalot.features.cues import WaveformCues

_COLUMN_UNITS = {
    "range": "m",
    "horizontal_range": "m",
    "depth": "m",
    "azimuth": "deg",
    "off_axis": "deg",
}
_TEST_SURVEYS = ("test", "three-whales", "shallower", "deeper", "noisier", "faint-test", "far")


@cache
def train_model(
    survey: str = "training", labels: str = "track", atoms: int | None = None
) -> xr.Dataset:
    """Train on `survey` with `labels` from its true track, from multilaterate or from multipath."""
    directory = prepare_survey(survey)
    clicks, site = dc.open_clicks(directory / "clicks.zarr"), get_site(directory)
    if labels == "multipath":
        clicks = dc.label(clicks, **site, multipath=True)
    else:
        track = directory / "track.csv" if labels == "track" else dc.multilaterate(clicks, **site)
        clicks = dc.label(clicks, track, **site)
    run = directory / f"run-{atoms or 'default'}"  # other labels reuse the dictionary and codes
    return dc.train(
        clicks, run=run, overwrite=True, **({"atoms": atoms} if atoms else {})
    ).compute()


def prepare_model_path() -> Path:
    """Return a run with the default model, for the benchmarks of commands."""
    run = prepare_survey("training") / "run-default"
    dc.train(_open_training_clicks(), run=run, overwrite=True)
    return run


def locate_survey(model: xr.Dataset, survey: str, has_site: bool = False) -> xr.Dataset:
    directory = prepare_survey(survey)
    site = get_site(directory) if has_site else {}
    clicks = dc.open_clicks(directory / "clicks.zarr")
    return dc.locate(model, clicks, **site, work_store=directory / "estimates")


def tabulate_estimates(estimates: xr.Dataset, survey: str) -> pd.DataFrame:
    return join_truth(dc.estimates_table(estimates), prepare_survey(survey))


def compute_rmse(table: pd.DataFrame, target: str) -> float:
    errors = table.get(f"{target}_{_COLUMN_UNITS[target]}", np.nan) - table[target]
    return float(np.sqrt((errors**2).mean()))


def compute_coverage(table: pd.DataFrame, target: str) -> float:
    table, unit = table.dropna(subset=target), _COLUMN_UNITS[target]
    return (
        table[target].between(table[f"{target}_low_{unit}"], table[f"{target}_high_{unit}"]).mean()
    )


def compare_codes_with_band_energies() -> None:
    """Print the per-click errors on the test survey. Each regression selects its own C."""
    model = train_model()
    estimates = {
        "Default: codes and band energies": locate_survey(model, "test"),
        "--atoms 1": locate_survey(train_model(atoms=1), "test"),
        "Codes alone": locate_survey(_train_on_codes(), "test"),
        "Band energies alone": _locate_by_band_energies(model),
    }
    print_header("Features", "Range RMSE (m)", "Azimuth RMSE (°)", "Off-axis RMSE (°)")
    for name, values in estimates.items():
        table = tabulate_estimates(values, "test")
        print_row(
            name, *(compute_rmse(table, target) for target in ("range", "azimuth", "off_axis"))
        )
    print(f"\nWith the true range and off-axis angle, azimuth has {_compute_azimuth_floor():.1f}°.")


def _open_training_clicks() -> xr.Dataset:
    directory = prepare_survey("training")
    clicks = dc.open_clicks(directory / "clicks.zarr")
    return dc.label(clicks, directory / "track.csv", **get_site(directory))


def _train_on_codes() -> xr.Dataset:
    run = prepare_survey("training") / "run-default"
    return dc.train(_open_training_clicks(), cues=(), run=run, overwrite=True).compute()


def _locate_by_band_energies(model: xr.Dataset) -> xr.Dataset:
    """Fit the band energies with scikit-learn, scaled as in `train`, with C chosen by whale."""
    training = _open_training_clicks()
    clicks = dc.open_clicks(prepare_survey("test") / "clicks.zarr")
    training_groups, test_groups = (
        WaveformCues.from_matrix(dc.encode(dataset, model).cues.values).feature_groups
        for dataset in (training, clicks)
    )
    scales = [np.sqrt(len(training_groups) * group.var(axis=0).sum()) for group in training_groups]
    training_features, test_features = (
        np.hstack([group / scale for group, scale in zip(groups, scales, strict=True)]).astype(
            float
        )
        for groups in (training_groups, test_groups)
    )
    estimates = clicks[["hydrophone", "time"]]
    penalties = {"alpha": 1 / np.array(dc.TrainingSettings().c_grid)}
    for target in "range", "azimuth", "off_axis":
        rows = training[target].notnull().values
        search = GridSearchCV(
            Ridge(), penalties, scoring="neg_mean_squared_error", cv=GroupKFold(10)
        )
        search.fit(
            training_features[rows], training[target][rows], groups=training.whale.values[rows]
        )
        estimates[target] = (
            "click",
            search.predict(test_features).clip(0, TARGETS[target].max_value),
        )
    return estimates


def _compute_azimuth_floor() -> float:
    """Return the RMSE of the best azimuth from all that a single waveform could show."""
    inputs = ["range", "off_axis"]
    training, test = (
        pd.read_csv(prepare_survey(name) / "true_clicks.csv").dropna(subset=[*inputs, "azimuth"])
        for name in ("training", "test")
    )
    trees = ExtraTreesRegressor(min_samples_leaf=100, random_state=0)
    errors = trees.fit(training[inputs], training.azimuth).predict(test[inputs]) - test.azimuth
    return float(np.sqrt((errors**2).mean()))


def measure_conflict_flags() -> None:
    """Print the share of right and of wrong multipath fixes that have the flag `conflict`."""
    model = train_model()
    print_header(
        "Survey",
        "Error in depth, water_depth (m)",
        "Fixes within 10%",
        "Flagged",
        "Fixes over 25% off",
        "Flagged",
    )
    cases = [(survey, (0, 0)) for survey in _TEST_SURVEYS]
    cases += [("test", errors) for errors in [(300, 300), (-300, -300), (0, 300)]]
    for survey, depth_errors in cases:
        directory = prepare_survey(survey)
        site = get_site(directory)
        hydrophones = pd.read_csv(site.pop("hydrophones"))
        hydrophones[["depth", "water_depth"]] += depth_errors
        clicks = dc.open_clicks(directory / "clicks.zarr")
        estimates = dc.locate(
            model, clicks, hydrophones, **site, work_store=directory / "estimates"
        )
        fixes = tabulate_estimates(estimates, survey).query("basis == 'multipath'")
        relative_errors = (fixes.range_m / fixes["range"] - 1).abs()
        is_flagged = fixes["flags"].str.contains(CONFLICT_FLAG)
        cells = []
        for rows in relative_errors < 0.1, relative_errors > 0.25:
            cells += [f"{rows.sum():,}", f"{is_flagged[rows].mean():.1%}" if rows.any() else ""]
        print_row(survey, str(depth_errors), *cells)


def compare_with_release() -> None:
    """Print the tracked errors of all true clicks that each version detects, flagged or not."""
    model = train_model()
    release_run = _train_release()
    print_header(
        "Survey",
        "Estimate",
        "Clicks",
        "Range RMSE (m)",
        "Azimuth RMSE (°)",
        "Depth RMSE (m)",
        "Coverage: range, horizontal range, azimuth",
        "With a fix",
        "Flagged",
    )
    for survey in _TEST_SURVEYS:
        waveform_estimates = locate_survey(model, survey)
        tables = {
            "Release 0.1.0, tracked": _locate_with_release(release_run, survey),
            "Waveform": tabulate_estimates(waveform_estimates, survey),
            "Waveform, tracked": tabulate_estimates(dc.track(waveform_estimates), survey),
            "With echoes": tabulate_estimates(dc.track(locate_survey(model, survey, True)), survey),
        }
        for name, table in tables.items():
            print_row(
                survey,
                name,
                f"{len(table):,}",
                *(compute_rmse(table, target) for target in ("range", "azimuth", "depth")),
                format_percentages(
                    [
                        compute_coverage(table, name)
                        for name in ("range", "horizontal_range", "azimuth")
                    ]
                ),
                f"{(table.basis == 'multipath').mean():.0%}" if "basis" in table else "",
                f"{(table['flags'].fillna('') != '').mean():.0%}",
            )
    for name in "Waveform", "With echoes":
        table = tables[name]
        is_safe = (table["flags"] != "") | ((table.range_m / table["range"] - 1).abs() < 0.1)
        print(f"\n{name}: {is_safe.mean():.1%} of the far clicks are within 10% or flagged.")
    table = tabulate_estimates(locate_survey(dc.open_model(release_run), "test"), "test")
    print(
        f"\nThe model of release 0.1.0, applied by this version: "
        f"{compute_rmse(table, 'range'):.0f} m "
        f"per click, with a coverage of {compute_coverage(table, 'range'):.0%} in range and "
        f"{compute_coverage(table, 'azimuth'):.0%} in azimuth."
    )


def _run_release(*arguments: object) -> None:
    command = [data.require_path(data.RELEASE_PATH, "--release"), *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, cwd=data.WORK_DIRECTORY)


def _train_release() -> Path:
    directory = prepare_survey("training")
    store, run = directory / "release.zarr", directory / "release-run"
    _run_release("detect", directory, "-o", store)
    tables = "--track", directory / "track.csv", "--hydrophones", directory / "hydrophones.csv"
    _run_release("label", store, *tables)
    _run_release("train", store, "-o", run)
    return run


def _locate_with_release(run: Path, survey: str) -> pd.DataFrame:
    directory = prepare_survey(survey)
    estimates, tracked = directory / "release.csv", directory / "release-tracked.csv"
    _run_release("locate", run, directory, "-o", estimates)
    _run_release("track", estimates, "-o", tracked, "--overwrite")
    return join_truth(pd.read_csv(tracked), directory)


def compare_label_sources() -> None:
    """Print the range errors of the waveform alone, since that is what the labels train."""
    print_header(
        "Site",
        "Labels",
        "Labelled clicks",
        "Range RMSE (m)",
        "Tracked (m)",
        "Clicks with no fix",
        "Their RMSE (m)",
        "Tracked (m)",
        "With echoes (m)",
    )
    for training, survey, sources in [
        ("training", "test", ["track", "multilaterate", "multipath"]),
        ("faint-training", "faint-test", ["track", "multilaterate", "multipath"]),
    ]:
        directory = prepare_survey(survey)
        fixes = dc.locate_by_multipath(
            dc.open_clicks(directory / "clicks.zarr"), **get_site(directory)
        )
        has_no_fix = tabulate_estimates(fixes, survey).range_m.isna()
        for source in sources:
            model = train_model(training, source)
            estimates = locate_survey(model, survey)
            tables = [
                tabulate_estimates(values, survey)
                for values in (estimates, dc.track(estimates), locate_survey(model, survey, True))
            ]
            print_row(
                survey,
                source,
                f"{model.sizes['click']:,}",
                *(compute_rmse(table, "range") for table in tables[:2]),
                f"{has_no_fix.sum():,}",
                *(compute_rmse(table[has_no_fix], "range") for table in tables),
            )


def measure_head_responses() -> None:
    """Print the grouped scores on real impulse responses, which have no onset and no noise."""
    clicks = dc.import_clicks(data.require_path(data.HEADS_PATH, "--heads"))
    print_header("Settings", "Range ARMSE (m)", "Pooled (m)", "Bearing ARMSE (°)", "Pooled (°)")
    for name, settings in {"Default": {}, "256 atoms": {"atoms": 256}}.items():
        scores = dc.scores_table(dc.train(clicks, **settings))
        scores = scores.query("predictor == 'model' and split == 'grouped' and hydrophone == 'all'")
        print_row(name, *scores[["armse", "pooled_rmse"]].to_numpy().ravel())
