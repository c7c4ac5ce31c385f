"""Every figure, as a function that returns a Matplotlib `Figure`."""

from distcachalot.report.accuracy_plots import (
    error_breakdown,
    estimates_against_truth,
    estimates_over_time,
    scores,
)
from distcachalot.report.array_plots import plot_array_tracks
from distcachalot.report.click_plots import aligned_clicks, detections
from distcachalot.report.dictionary_plots import atoms, convergence
from distcachalot.report.echograms import plot_echograms
from distcachalot.report.evaluation_plots import plot_evaluation
from distcachalot.report.sweep_plots import sweep_curves
from distcachalot.report.track_plots import tracks

__all__ = [
    "aligned_clicks",
    "atoms",
    "convergence",
    "detections",
    "error_breakdown",
    "estimates_against_truth",
    "estimates_over_time",
    "plot_array_tracks",
    "plot_echograms",
    "plot_evaluation",
    "scores",
    "sweep_curves",
    "tracks",
]
