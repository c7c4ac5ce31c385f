"""Progress and log messages on stderr: progress bars on a terminal, otherwise timestamped lines."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from distcachalot.execution.progress import ProgressEvent, logger, observe_progress

_PROGRESS_LINE_INTERVAL_SECONDS = 20.0


class _ProgressDisplay(logging.Handler):
    """Log handler and progress observer that write to one console."""

    def __init__(self, format_message: Callable[[str], str]) -> None:
        super().__init__()
        self._format_message = format_message
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._progress_bars = Progress(
            TextColumn("{task.description:<17}"),
            BarColumn(bar_width=30),
            TextColumn("{task.fields[counter]}"),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
        )
        self._task_ids: dict[ProgressEvent, TaskID] = {}
        self._last_printed_at = time.monotonic()
        self._printed_messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._printed_messages:  # a command can read one table twice
            self._printed_messages.add(message)
            self._print_line(self._format_message(message))

    def show_progress(self, event: ProgressEvent) -> None:
        if event.is_finished:
            self._remove_bar(event)
            self._print_summary(event)
        elif self._console.is_terminal:
            self._update_bar(event)
        elif self._is_progress_line_due(event):
            self._print_line(f"{event.name}: {_format_counter(event)}, at {event.format_rate()}.")

    def stop_bars(self) -> None:
        if self._progress_bars.live.is_started:
            self._progress_bars.stop()

    def _update_bar(self, event: ProgressEvent) -> None:
        bars = self._progress_bars
        counter = _format_counter(event)
        if event not in self._task_ids:
            self._task_ids[event] = bars.add_task(event.name, total=event.total, counter=counter)
            bars.start()
        bars.update(self._task_ids[event], completed=event.completed, counter=counter)

    def _remove_bar(self, event: ProgressEvent) -> None:
        if event in self._task_ids:
            self._progress_bars.remove_task(self._task_ids.pop(event))
            self._progress_bars.stop()

    def _is_progress_line_due(self, event: ProgressEvent) -> bool:
        idle_seconds = time.monotonic() - max(self._last_printed_at, event.started_at)
        return idle_seconds > _PROGRESS_LINE_INTERVAL_SECONDS

    def _print_summary(self, event: ProgressEvent) -> None:
        total = f"{event.total:,.0f}" if event.total >= 10 else f"{event.total:.2g}"
        self._print_line(f"{event.name}: {total} {event.unit} in {event.elapsed_seconds:.1f} s.")

    def _print_line(self, message: str) -> None:
        self._last_printed_at = time.monotonic()
        if self._console.is_terminal:
            self._console.print(message)
        else:
            print(time.strftime("%H:%M:%S"), message, file=sys.stderr, flush=True)


def _format_counter(event: ProgressEvent) -> str:
    return f"{event.completed:,.0f} of {event.total:,.0f} {event.unit}"


@contextmanager
def display_progress(
    verbose: bool = False, format_message: Callable[[str], str] = str
) -> Iterator[None]:
    """Print progress and log messages to stderr within the block.

    `verbose` sets the "distcachalot" logger to DEBUG instead of INFO, which also enables Dask's
    logs in `connect_to_cluster`. `format_message` is applied to each message of that logger.
    """
    display = _ProgressDisplay(format_message)
    previous_level = logger.level
    logger.addHandler(display)
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    try:
        with observe_progress(display.show_progress):
            yield
    finally:
        display.stop_bars()
        logger.removeHandler(display)
        logger.setLevel(previous_level)
