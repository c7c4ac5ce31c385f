"""Assign one hydrophone's range estimates to click trains, each from one whale.

Costs approximate the negative log odds that a click continues a train.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_MAX_PAUSE_SECONDS = 20.0
_MIN_PAUSE_SECONDS = 4.0  # a longer interval is a pause
_MAX_OPEN_TRAIN_COUNT = 12

_ECHO_TOLERANCE_SECONDS = 0.01
_MAX_ECHO_DRIFT_SECONDS_PER_SECOND = (
    0.003  # s per s since the train's last echo, added to the tolerance
)
_LEVEL_STD_DB = 3.0
_LEVEL_AVERAGE_CLICK_COUNT = 2
_RANGE_AVERAGE_CLICK_COUNT = 5

_NEW_TRAIN_COST = 5.0  # above the maximum cost of a single outlier in level or range
_MAX_LEVEL_COST = 3.5
_MAX_RANGE_COST = 3.0
_PAUSE_COST = 4.5
_ECHO_MISMATCH_COST = 7
_ECHO_MATCH_REWARD = 3
_REWARD_PER_CLICK = 0.05  # favors longer trains
_MAX_REWARDED_CLICK_COUNT = 10


class _Click(NamedTuple):
    time: float
    level: float
    range: float
    range_std: float
    echo_delay: float


@dataclass
class _OpenTrain:
    index: int
    time: float = math.nan  # of the last click
    level: float = math.nan  # running mean
    range: float = math.nan  # running mean
    echo_delay: float = math.nan
    echo_time: float = math.nan  # of the last click with an echo
    click_count: int = 0
    level_count: int = 0  # of the values in the running mean
    range_count: int = 0

    def compute_cost(self, click: _Click) -> float:
        """Return the cost of adding `click`. NaN values contribute nothing."""
        is_after_pause = click.time - self.time > _MIN_PAUSE_SECONDS
        cost = _PAUSE_COST if is_after_pause else 0.0
        cost -= _REWARD_PER_CLICK * min(self.click_count, _MAX_REWARDED_CLICK_COUNT)

        delay_change = abs(click.echo_delay - self.echo_delay)
        tolerance = _ECHO_TOLERANCE_SECONDS + _MAX_ECHO_DRIFT_SECONDS_PER_SECOND * (
            click.time - self.echo_time
        )
        if delay_change >= tolerance:
            cost += _ECHO_MISMATCH_COST
        elif delay_change < tolerance and not is_after_pause:
            # After a pause, the echo of another whale can match by chance.
            cost -= _ECHO_MATCH_REWARD

        level_residual = (click.level - self.level) / _LEVEL_STD_DB
        range_residual = (click.range - self.range) / click.range_std
        cost += _compute_residual_cost(level_residual, _MAX_LEVEL_COST)
        cost += _compute_residual_cost(range_residual, _MAX_RANGE_COST)
        return cost

    def add_click(self, click: _Click) -> None:
        self.time = click.time
        self.click_count += 1
        if not math.isnan(click.level):
            self.level_count = min(self.level_count + 1, _LEVEL_AVERAGE_CLICK_COUNT)
            self.level = _update_running_mean(self.level, click.level, self.level_count)
        if not math.isnan(click.range):
            self.range_count = min(self.range_count + 1, _RANGE_AVERAGE_CLICK_COUNT)
            self.range = _update_running_mean(self.range, click.range, self.range_count)
        if click.echo_delay >= 0:
            self.echo_delay = click.echo_delay
            self.echo_time = click.time


def associate_estimates(
    times: np.ndarray,
    levels: np.ndarray,
    ranges: np.ndarray,
    range_stds: np.ndarray,
    echo_delays: np.ndarray,
) -> np.ndarray:
    """Return the train index of each click, starting at 0.

    Whales that click simultaneously are separated by their echo delays, levels and ranges.

    Parameters
    ----------
    times : numpy.ndarray
        Increasing, in seconds. The other arrays may contain NaN.
    levels : numpy.ndarray
        In dB.
    ranges, range_stds : numpy.ndarray
        The estimates and their standard errors, in metres.
    echo_delays : numpy.ndarray
        Of the surface echo, in seconds.
    """
    columns = np.column_stack([times, levels, ranges, range_stds, echo_delays])
    rows = np.where(np.isfinite(columns), columns, np.nan).tolist()
    train_indices = np.empty(len(times), int)
    open_trains: list[_OpenTrain] = []  # in order of their last click
    train_count = 0
    for click_index, click in enumerate(map(_Click._make, rows)):
        open_trains = [
            train for train in open_trains if click.time - train.time <= _MAX_PAUSE_SECONDS
        ]
        open_trains = open_trains[-_MAX_OPEN_TRAIN_COUNT:]
        costs = [train.compute_cost(click) for train in open_trains]
        if costs and min(costs) < _NEW_TRAIN_COST:
            train = open_trains.pop(costs.index(min(costs)))
        else:
            train = _OpenTrain(train_count)
            train_count += 1
        train.add_click(click)
        open_trains.append(train)
        train_indices[click_index] = train.index
    return train_indices


def _update_running_mean(mean: float, value: float, value_count: int) -> float:
    return value if value_count == 1 else mean + (value - mean) / value_count


def _compute_residual_cost(residual: float, max_cost: float) -> float:
    """Return the Gaussian cost of a standardized `residual`, up to `max_cost`, or 0 for NaN."""
    return 0.0 if math.isnan(residual) else min(residual**2 / 2, max_cost)
