"""Figures of the learned dictionary and its convergence."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from distcachalot.core.click_format import ClickFormat
from distcachalot.report.atom_grid import MAX_GRID_ATOM_COUNT, compute_atom_grid
from distcachalot.report.style import BLUE, apply_style, create_panels

_FFT_PADDING_FACTOR = 4
_AMPLITUDE_FLOOR = 1e-6  # relative to the peak; keeps the logarithm finite


@apply_style
def atoms(model: xr.Dataset) -> Figure:
    """Draw the atoms of a dictionary, mapped from principal components back to waveforms.

    Parameters
    ----------
    model : xarray.Dataset
        Model from `train` or `open_model`, or dictionary from `learn_dictionary`.

    Returns
    -------
    matplotlib.figure.Figure
        Three panels: the waveforms of the 32 most used atoms, the spectra of all atoms, and each
        atom's percentage of the squared coefficients.

    Raises
    ------
    InputError
        If `model` has no attribute ``sample_rate``.
    """
    sample_rate = ClickFormat.from_dataset(model).sample_rate
    waveforms = model.atoms.values @ np.linalg.pinv(model.pca_axes.values).T
    usage_order = np.argsort(-model.usage.values)
    figure, panels = create_panels(1, 3, 2.9, width_ratios=[1.3, 1.2, 0.9])
    waveform_axes, spectrum_axes, usage_axes = panels[0]
    _draw_waveforms(waveform_axes, waveforms[usage_order[:MAX_GRID_ATOM_COUNT]], sample_rate)
    _draw_spectra(spectrum_axes, waveforms, sample_rate)
    usage_axes.plot(100 * model.usage.values[usage_order], color=BLUE)
    usage_axes.set(
        title="Usage", xlabel="Atom, by usage", ylabel="Fraction of energy (%)", ylim=(0, None)
    )
    return figure


@apply_style
def convergence(model: xr.Dataset) -> Figure:
    """Draw the mean Lasso objective of each minibatch, evaluated before its dictionary update.

    Parameters
    ----------
    model : xarray.Dataset
        Model from `train` or `open_model`, or dictionary from `learn_dictionary`.

    Returns
    -------
    matplotlib.figure.Figure
        One panel, with the objective against the number of passes over the patches.
    """
    figure, panels = create_panels(1, 1, 2.2)
    axes = panels[0, 0]
    objectives = model.objective.values
    steps = np.arange(1, len(objectives) + 1)
    completed_passes = steps * model.attrs["settings"]["passes"] / len(steps)
    axes.plot(completed_passes, objectives, lw=0.8)
    axes.set(xlabel="Passes over the patches", ylabel="Mean objective", xlim=(0, None))
    return figure


def _draw_waveforms(axes: Axes, waveforms: np.ndarray, sample_rate: float) -> None:
    x_coordinates, y_coordinates = compute_atom_grid(waveforms)
    for x, y in zip(x_coordinates, y_coordinates, strict=True):
        axes.plot(x, y, color=BLUE, lw=0.5)
    duration_ms = 1000 * waveforms.shape[1] / sample_rate
    axes.set_title(f"Most used atoms ({duration_ms:.2g} ms each)")
    axes.set_axis_off()


def _draw_spectra(axes: Axes, waveforms: np.ndarray, sample_rate: float) -> None:
    spectra = np.abs(np.fft.rfft(waveforms, _FFT_PADDING_FACTOR * waveforms.shape[1]))
    spectra = spectra[np.argsort(spectra.argmax(axis=1), kind="stable")]
    levels_db = 20 * np.log10(spectra / spectra.max(axis=1, keepdims=True) + _AMPLITUDE_FLOOR)
    nyquist_khz = sample_rate / 2000
    extent = (0, nyquist_khz, 0, len(waveforms))
    image = axes.imshow(
        levels_db, cmap="magma", vmin=-30, vmax=0, aspect="auto", origin="lower", extent=extent
    )
    axes.set(title="Spectra", xlabel="Frequency (kHz)", ylabel="Atom, by peak frequency")
    axes.figure.colorbar(image, label="dB re peak")
