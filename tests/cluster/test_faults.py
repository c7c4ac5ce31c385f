import os
import re
import resource
import shutil
import signal

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import distcachalot as dc
from tests.cluster.processes import find_free_port
from tests.helpers import SMALL_SETTINGS, format_flags, run_command

pytestmark = pytest.mark.slow

# Learning and encoding both take long enough to be interrupted.
LONG_RUN_SETTINGS = {
    "atoms": 600,
    "penalty": 0.1,
    "patches_per_click": 400,
    "patches": 40_000,
    "passes": 6,
    "cues": (),
    "pyramid": "lambda1",
    "c_grid": (1.0,),
    "targets": ("range",),
}


class DetectionJob:
    def __init__(self, directory, survey_directory):
        audio_path = min((survey_directory / "audio").iterdir())
        rows = "".join(f"{audio_path},H{index}\n" for index in range(60))
        self._table_path = directory / "recordings.csv"
        self._table_path.write_text(f"file,hydrophone\n{rows}")
        self._expected_clicks = dc.detect(self._table_path)

    def build_arguments(self, output_path):
        return "detect", self._table_path, "-o", output_path

    def build_stage_conditions(self, output_path):
        """Return a predicate per stage name that is true once the stage has saved some progress."""
        directory = output_path.parent
        return {"Finding clicks": lambda: len(list(directory.glob(".*.impulses/*.npy"))) >= 2}

    def check_output(self, output_path):
        clicks = dc.open_clicks(output_path)
        assert_array_equal(clicks.time, self._expected_clicks.time)
        assert_array_equal(clicks.waveform, self._expected_clicks.waveform)


class TrainingJob:
    def __init__(self, click_store):
        self._click_store = click_store
        self._expected_model = dc.train(dc.open_clicks(click_store), **LONG_RUN_SETTINGS)

    def build_arguments(self, output_path):
        return "train", self._click_store, "-o", output_path, *format_flags(LONG_RUN_SETTINGS)

    def build_stage_conditions(self, output_path):
        """Return a predicate per stage name that is true once the stage has saved some progress."""
        return {
            "Learning atoms": lambda: len(list(output_path.glob(".checkpoint-*"))) == 2,
            "Encoding clicks": lambda: any(output_path.glob("features.zarr/spectrum/c.?.0")),
        }

    def check_output(self, output_path):
        model = dc.open_model(output_path)
        assert_allclose(model.atoms, self._expected_model.atoms, atol=1e-5)
        assert_allclose(model.weights, self._expected_model.weights, rtol=1e-3, atol=1e-3)


@pytest.fixture(scope="module", params=["detect", "train"])
def long_job(request, tmp_path_factory, survey_directory, click_store):
    if request.param == "detect":
        return DetectionJob(tmp_path_factory.mktemp("job"), survey_directory)
    return TrainingJob(click_store)


def test_replacing_workers_preserves_output(long_job, process_manager, external_cluster, tmp_path):
    output_path = tmp_path / "output"
    arguments = long_job.build_arguments(output_path)
    worker = external_cluster.start_worker()
    client = process_manager.start_command(*arguments, *external_cluster.flags)
    for condition in long_job.build_stage_conditions(output_path).values():
        client.wait_until(condition)
        worker.kill_process_tree()
        worker = external_cluster.start_worker()
    external_cluster.start_worker()
    assert client.wait_for_exit().exit_status == 0, client.output
    long_job.check_output(output_path)


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
def test_interrupted_command_resumes(long_job, process_manager, tmp_path, signal_name):
    output_path = tmp_path / "output"
    arguments = long_job.build_arguments(output_path)
    stage_conditions = long_job.build_stage_conditions(output_path)
    combined_log = ""
    for condition in stage_conditions.values():
        client = process_manager.start_command(*arguments, "--workers", 1)
        client.wait_until(condition)
        if signal_name == "SIGKILL":
            client.process.kill()
            result = client.wait_for_exit()
        else:
            os.killpg(client.process.pid, signal.SIGINT)  # Ctrl-C signals the process group
            result = client.wait_for_exit()
            assert result.exit_status == 130, result.stderr
            assert "Traceback" not in result.stderr
        combined_log += result.stderr

    result = run_command(*arguments, "--workers", 2)
    assert result.exit_status == 0, result.stderr
    long_job.check_output(output_path)
    for stage_name in stage_conditions:
        assert re.search(f"{stage_name}: resuming after [1-9]", combined_log + result.stderr)


def test_train_reports_file_size_limit_and_succeeds_on_retry(click_store, model, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    flags = format_flags(SMALL_SETTINGS | {"workers": 1})
    arguments = ["train", click_store, "-o", tmp_path / "run", *flags]
    run_command(*arguments, preexec_fn=limit_file_size).assert_input_error("File too large")
    assert run_command(*arguments).exit_status == 0
    assert_allclose(dc.open_model(tmp_path / "run").armse, model.armse, rtol=1e-3)


def test_missing_chunk_on_worker_is_reported(click_store, tmp_path):
    damaged_store = shutil.copytree(click_store, tmp_path / "clicks.zarr")
    (damaged_store / "waveform" / "c.2.0").unlink()
    result = run_command("train", damaged_store, "-o", tmp_path / "run", "--workers", 1)
    result.assert_input_error("c.2.0 is missing")


def test_unreachable_scheduler_is_reported(click_store, tmp_path):
    address = f"tcp://127.0.0.1:{find_free_port()}"
    result = run_command("train", click_store, "-o", tmp_path, "--scheduler", address)
    result.assert_input_error("Cannot connect", address)


def test_worker_timeout_is_reported(click_store, external_cluster, tmp_path):
    flags = [*external_cluster.flags, "--wait", 2]
    result = run_command("train", click_store, "-o", tmp_path / "run", *flags)
    result.assert_input_error("no workers for 2 s")


def test_lost_scheduler_is_reported(click_store, process_manager, external_cluster, tmp_path):
    arguments = ["train", click_store, "-o", tmp_path / "run", *external_cluster.flags]
    client = process_manager.start_command(*arguments)
    client.wait_until(lambda: "Waiting for workers" in client.output)
    external_cluster.scheduler.kill_process_tree()
    result = client.wait_for_exit()
    result.assert_input_error("cluster was lost")
    assert "Traceback" not in result.stderr
