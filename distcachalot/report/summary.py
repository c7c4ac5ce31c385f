"""A model's scores and training data as sentences and tables, for the terminal and the report."""

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core.names import normalize_names
from distcachalot.core.targets import LABEL_TARGETS, TARGETS
from distcachalot.core.training_site import TrainingSite
from distcachalot.io.migrations import migrate_scores
from distcachalot.report.formatting import (
    METRIC_TITLES,
    PREDICTOR_TITLES,
    format_bias,
    format_label,
    format_number,
    format_quantity,
)
from distcachalot.report.held_out import compute_held_out_errors, compute_held_out_interval

MEAN_BASELINES = ["mean", "hydrophone_mean"]
_CLEAR_IMPROVEMENT_RATIO = 0.9  # of the model's error to the baseline's
_SUMMARIZED_TARGETS = [
    target
    for target, spec in TARGETS.items()
    if spec.is_label and (spec.is_plotted or spec.fallback_for)
]


def format_scores(model: xr.Dataset) -> str:
    """Format the score tables and the baseline comparisons for the terminal."""
    model = migrate_scores(model)
    lines = []
    for metric in METRIC_TITLES:
        lines += [format_score_heading(metric), summarize_scores(model, metric).to_string(), ""]
    return "\n".join([*lines, *format_baseline_comparisons(model), model.attrs["grouping_note"]])


def format_score_heading(metric: str) -> str:
    return f"{METRIC_TITLES[metric]} with grouped folds (and with the random split)"


def format_baseline_comparisons(model: xr.Dataset) -> list[str]:
    """Compare the grouped scores of each target with those of the better of `MEAN_BASELINES`."""
    scores = model[list(METRIC_TITLES)].sel(split="grouped").isel(scored_hydrophone=-1)
    comparisons = []
    for target in model.target.values:
        rows = scores.sel(target=target).to_dataframe()
        comparisons.append(
            format_baseline_comparison(target, rows.loc["model"], rows.loc[MEAN_BASELINES])
        )
    return comparisons


def format_baseline_comparison(target: str, scores: pd.Series, baselines: pd.DataFrame) -> str:
    """Compare the model's `scores` with the lowest of `baselines`. The worse metric decides."""
    metrics = list(METRIC_TITLES)
    scores, baseline = scores[metrics].astype(float), baselines[metrics].min()
    if (scores >= baseline).any():
        outcome = "does not beat"
    elif (scores >= _CLEAR_IMPROVEMENT_RATIO * baseline).any():
        outcome = "barely beats"
    else:
        outcome = "beats"
    baseline_texts = [format_quantity(value, target) for value in baseline.dropna()]
    baseline_prefix = "an ARMSE of " if baseline.hasnans else ""
    return (
        f"{TARGETS[target].title}: the model {outcome} the baseline. "
        f"Its ARMSE is {format_quantity(scores['armse'], target)} and its pooled RMSE is "
        f"{format_quantity(scores['pooled_rmse'], target)}, "
        f"against {baseline_prefix}{' and '.join(baseline_texts)} "
        "for the better of the training mean and the hydrophone mean."
    )


def summarize_scores(model: xr.Dataset, metric: str) -> pd.DataFrame:
    """Tabulate `metric` as "grouped (random)", with predictors in rows and targets in columns."""
    scores = model[metric].isel(scored_hydrophone=-1).dropna("predictor", how="all")
    columns = {
        format_label(target): [_format_split_scores(*pair) for pair in target_scores]
        for target, target_scores in zip(model.target.values, scores.values, strict=True)
    }
    titles = [PREDICTOR_TITLES[predictor] for predictor in scores.predictor.values]
    return pd.DataFrame(columns, index=titles)


def summarize_intervals(model: xr.Dataset) -> pd.DataFrame:
    """Tabulate each target's interval width, coverage and bias on held-out clicks, and its C."""
    rows = {}
    for target in model.target.values:
        spec = TARGETS[target]
        low, high = compute_held_out_interval(model, target)
        widths = (high - low) % spec.max_value if spec.is_circular else high - low
        labels = model.truth.sel(target=target).values
        is_scored = np.isfinite(labels - low)
        is_covered = spec.is_within_interval(labels, low, high)
        bias = compute_held_out_errors(model, target)[is_scored].mean()
        rows[spec.title] = {
            "Median width": format_quantity(np.median(widths[is_scored]), target),
            "Held-out clicks covered": f"{is_covered[is_scored].mean():.0%}",
            "Mean bias": format_bias(bias, target),
            "Selected C": f"{float(model.c.sel(target=target)):g}",
        }
    return pd.DataFrame(rows).T


def describe_training_site(model: xr.Dataset) -> str:
    """Return sentences on the moorings, the ranges and the depths that `model` was trained on."""
    site = TrainingSite.from_attrs(model.attrs)
    sentences = [site.describe_moorings()]
    if "range" in model.target:
        ranges = pd.Series(model.truth.sel(target="range").values).dropna()
        sentences.append(f"The training ranges span {_format_value_range(ranges)} m.")
    if site.whale_depths:
        low, high = site.whale_depths[0], site.whale_depths[-1]
        sentences.append(f"The whales were mostly {low:,.0f} to {high:,.0f} m deep.")
    return " ".join(sentences)


def summarize_clicks(clicks: xr.Dataset) -> pd.DataFrame:
    """Tabulate the clicks that were detected on each hydrophone, and their labels."""
    variable_names = (*LABEL_TARGETS, "snr", "whale", "echo_delay")
    columns = {name: clicks[name].values for name in variable_names if name in clicks}
    frame = pd.DataFrame(columns, index=range(clicks.sizes["click"]))
    rows = {
        hydrophone: _summarize_hydrophone(hydrophone_clicks)
        for hydrophone, hydrophone_clicks in frame.groupby(clicks.hydrophone.values)
    }
    return pd.DataFrame(rows).T


def _summarize_hydrophone(clicks: pd.DataFrame) -> dict[str, str]:
    row = {"Clicks": f"{len(clicks):,}"}
    targets = [target for target in _SUMMARIZED_TARGETS if target in clicks]
    if targets:
        row["Labelled"] = f"{clicks[targets[0]].count():,}"
    for target in targets:
        row[format_label(target)] = _format_value_range(clicks[target].dropna())
    if "whale" in clicks:
        is_labelled = clicks.filter(LABEL_TARGETS).notna().any(axis=1)
        row["Whales"] = str(len(set(normalize_names(clicks.whale[is_labelled].to_numpy())) - {""}))
    if "snr" in clicks:
        row["Median SNR (dB)"] = format_number(clicks.snr.median())
    if "echo_delay" in clicks:
        row["With echo"] = f"{clicks.echo_delay.notna().mean():.0%}"
    return row


def _format_split_scores(grouped_score: float, random_score: float) -> str:
    if np.isnan(random_score):
        return format_number(grouped_score)
    return f"{format_number(grouped_score)} ({format_number(random_score)})"


def _format_value_range(values: pd.Series) -> str:
    if values.empty:
        return ""
    return f"{format_number(values.min())} to {format_number(values.max())}"
