"""The commands that need no data."""

from pathlib import Path

from distcachalot.cli import options
from distcachalot.cli.application import app
from distcachalot.settings import (
    ClusterSettings,
)


@app.command(name="demo", sort_key=0)
def invoke_demo(
    directory: str = "distcachalot-demo",
    /,
    *,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    cluster_settings: options.ClusterFlags = ClusterSettings(),
) -> None:
    """From simulated recordings to tracks, a model and a new whale's ranges, in a minute or two.

    Args:
        directory: Output directory for the recordings, the model and the report.
    """
    from distcachalot.workflow.demo import run_demo

    run_demo(directory, cluster_settings, overwrite)


@app.command(name="certificates", sort_key=14)
def invoke_certificates(directory: Path, /, *, verbose: options.VerboseFlag = False) -> None:
    """Create the TLS certificates for a cluster of several hosts.

    Args:
        directory: Output directory for ca.pem, cert.pem and key.pem, to be given as --tls.
    """
    from distcachalot.workflow.certificates import write_certificates

    write_certificates(directory)
