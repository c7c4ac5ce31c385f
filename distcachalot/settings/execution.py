"""Execution options. They do not affect results, so no fingerprint includes them."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from distcachalot.settings.base import PositiveFloat, Settings

DEFAULT_WORKER_TIMEOUT_SECONDS = 60.0


class ClusterSettings(Settings):
    """Settings for starting or joining a Dask cluster."""

    workers: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """Number of workers to start. By default one per core, or 8 on SLURM."""
    scheduler: str | None = None
    """Address of a running Dask scheduler to join, such as tls://head:8786."""
    cluster: Literal["local", "slurm"] = "local"
    """Type of cluster to start."""
    cluster_config: Path | None = None
    """dask-jobqueue YAML file with the queue, memory and walltime of SLURM jobs."""
    tls: Path | None = None
    """Directory from the certificates command. By default a new cluster gets temporary ones."""
    wait: PositiveFloat | None = Field(
        default=None,
        description="Timeout in seconds while the cluster has no workers. "
        f"By default {DEFAULT_WORKER_TIMEOUT_SECONDS:g}, and none on SLURM.",
    )

    @model_validator(mode="after")
    def _check_single_cluster(self) -> Self:
        if self.scheduler and (self.workers or self.cluster != "local"):
            raise ValueError(
                "`scheduler` joins a cluster, whereas `workers` and `cluster` start one."
            )
        return self
