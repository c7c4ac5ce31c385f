"""Commands on an external scheduler and on S3."""

import shutil
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import distcachalot as dc
from distcachalot.workflow.certificates import write_certificates
from tests.cluster.processes import (
    find_free_port,
    is_listening,
)
from tests.helpers import SMALL_SETTINGS, format_flags, run_command

pytestmark = pytest.mark.slow


def test_scheduler_rejects_untrusted_certificates(external_cluster, click_store, tmp_path):
    untrusted_directory = tmp_path / "untrusted"
    write_certificates(untrusted_directory)
    # The peer trusts the cluster's authority, so only the scheduler can reject the connection.
    shutil.copy(external_cluster.tls_directory / "ca.pem", untrusted_directory)
    external_cluster.start_worker(untrusted_directory)
    arguments = ["train", click_store, "-o", tmp_path / "run"]
    address = external_cluster.address

    result = run_command(*arguments, "--scheduler", address, "--tls", untrusted_directory)
    result.assert_input_error("Cannot connect")
    result = run_command(*arguments, "--scheduler", address.replace("tls", "tcp"))
    result.assert_input_error("Cannot connect")
    result = run_command(*arguments, *external_cluster.flags, "--wait", 1)
    result.assert_input_error("no workers")


@pytest.fixture
def s3_client(process_manager, monkeypatch):
    """Start a mock S3 server on loopback, and direct all S3 clients to it."""
    import boto3

    port = find_free_port()
    server = process_manager.start_process(
        sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port
    )
    server.wait_until(lambda: is_listening(port))
    environment = {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "FSSPEC_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    client = boto3.client("s3")
    yield client
    client.close()


def test_commands_read_and_write_s3(s3_client, survey_directory, model, tmp_path):
    s3_client.create_bucket(Bucket="sea")
    for path in [*survey_directory.glob("*.csv"), *survey_directory.glob("audio/*")]:
        s3_client.upload_file(str(path), "sea", f"survey/{path.relative_to(survey_directory)}")
    label_flags = "--track s3://sea/survey/track.csv --hydrophones s3://sea/survey/hydrophones.csv"
    train_flags = " ".join(format_flags(SMALL_SETTINGS))
    for command_line in (
        "detect s3://sea/survey -o s3://sea/clicks.zarr --click-length 1000",
        "detect s3://sea/survey -o s3://sea/clicks.zarr --workers 1 --overwrite",
        f"label s3://sea/clicks.zarr {label_flags}",
        f"train s3://sea/clicks.zarr -o s3://sea/run {train_flags}",
        "locate s3://sea/run s3://sea/survey/audio -o estimates.csv",
    ):
        result = run_command(*command_line.split(), cwd=tmp_path)
        assert result.exit_status == 0, result.stderr

    expected_ranges = dc.locate(model, dc.detect(survey_directory)).range
    assert_allclose(pd.read_csv(tmp_path / "estimates.csv").range_m, expected_ranges, rtol=1e-3)
    run_command("info", "s3://sea/missing.zarr").assert_input_error("does not exist")
