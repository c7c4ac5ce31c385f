"""Progress events of the running stage, and the observers that display them."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from distcachalot._compat.dask_graphs import open_dashboard_span

logger = logging.getLogger("distcachalot")

Observer = Callable[["ProgressEvent"], None]
_observers: ContextVar[tuple[Observer, ...]] = ContextVar("observers", default=())


class LearningSnapshot(NamedTuple):
    objectives: tuple[float, ...]  # of each completed minibatch
    atoms: np.ndarray  # (atom, component)
    pca_axes: np.ndarray  # (component, sample)


class Score(NamedTuple):
    target: str
    predictor: str
    split: str
    armse: float
    pooled_rmse: float


@dataclass(eq=False)
class ProgressEvent:
    """The state of one stage. Observers receive the same object after each change."""

    name: str
    total: float
    unit: str
    completed: float = 0
    completed_at_start: float = 0  # by an earlier, interrupted run
    is_finished: bool = False
    learning: LearningSnapshot | None = None
    scores: list[Score] = field(default_factory=list)
    started_at: float = field(default_factory=time.monotonic)

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.started_at

    def format_rate(self) -> str:
        rate = (self.completed - self.completed_at_start) / max(self.elapsed_seconds, 1e-9)
        decimals = 0 if rate >= 10 else 2
        return f"{rate:,.{decimals}f} {self.unit} per second"

    def set_completed(self, completed: float) -> None:
        """Set the completed amount, and notify the observers."""
        self.completed = min(completed, self.total)
        for observer in _observers.get():
            observer(self)


@contextmanager
def track_progress(
    name: str, total: float, unit: str, completed: float = 0
) -> Iterator[ProgressEvent]:
    """Report the block as a stage, to the observers and as a span on Dask's dashboard."""
    progress = ProgressEvent(name, total, unit, completed_at_start=completed)
    if completed:
        logger.info(f"{name}: resuming after {completed:,.0f} of {total:,.0f} {unit}.")
    progress.set_completed(completed)
    with open_dashboard_span(name):
        yield progress
    progress.is_finished = True
    progress.set_completed(total)


@contextmanager
def observe_progress(observer: Observer) -> Iterator[None]:
    token = _observers.set((*_observers.get(), observer))
    try:
        yield
    finally:
        _observers.reset(token)
