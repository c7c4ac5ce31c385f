import h5py
import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose

import distcachalot as dc
from distcachalot.core.targets import LABEL_TARGETS
from tests.helpers import import_arrays

WAVEFORMS = np.random.default_rng(0).standard_normal((4, 50))
DATENUMS = 739404.5 + np.arange(4) / 86_400
RANGES_METRES = np.array([100.0, 200, np.nan, 400])


def write_mat_v5(path, **arrays):
    scipy.io.savemat(path, arrays)


def write_mat_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as hdf5_file:
        for name, values in arrays.items():
            if isinstance(values, str):
                hdf5_file[name] = np.array([list(map(ord, values))], np.uint16).T
                hdf5_file[name].attrs["MATLAB_class"] = np.bytes_("char")
            else:
                hdf5_file[name] = np.atleast_2d(values).T
                hdf5_file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize("write_mat", [write_mat_v5, write_mat_v73], ids=["v5", "v7.3"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_matlab_variables_are_mapped_by_name(tmp_path, write_mat, is_transposed):
    datenums = 739404.5 + np.arange(4) / 24
    matrix = WAVEFORMS.T if is_transposed else WAVEFORMS
    write_mat(tmp_path / "a.mat", x=matrix, fs=96000.0, d=RANGES_METRES, MTT=datenums, site="Hé 1")
    variables = {"waveform": "x", "range": "d", "hydrophone": "site"}
    clicks = dc.import_clicks(tmp_path / "a.mat", variables=variables)
    assert_allclose(clicks.waveform, WAVEFORMS, rtol=1e-6)
    assert_allclose(clicks.range, RANGES_METRES)
    assert clicks.attrs["sample_rate"] == 96000
    assert clicks.attrs["onset_sample"] == -1
    assert set(clicks.hydrophone.values) == {"Hé 1"}
    assert abs(clicks.time.values[1] - np.datetime64("2024-06-01T13:00")) < np.timedelta64(1, "ms")


@pytest.mark.parametrize("target", LABEL_TARGETS)
def test_every_label_target_is_imported(tmp_path, target):
    labels = [0, 30, np.nan, 170]
    clicks = import_arrays(tmp_path, waveform=WAVEFORMS, **{target: labels})
    assert_allclose(clicks[target], labels)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("azimuth", [30, 30, 180, 10]),
        ("off_axis", [30, 30, 180, 10]),
        ("bearing", [330, 30, 180, 350]),
    ],
)
def test_signed_angles_are_normalized(tmp_path, target, expected):
    clicks = import_arrays(tmp_path, waveform=WAVEFORMS, **{target: [-30, 30, 180, 350]})
    assert clicks[target].values.tolist() == expected


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"waveform": np.where(WAVEFORMS > 2, np.nan, WAVEFORMS)}, "NaN"),
        ({"clicks": WAVEFORMS}, "no variable 'waveform'.*`variables`"),
        ({"waveform": WAVEFORMS, "range": [1, 2, 3]}, "4 clicks, but 'range'"),
        ({"waveform": WAVEFORMS, "range": -RANGES_METRES}, "must be numbers from 0.*got -100"),
        ({"waveform": WAVEFORMS, "off_axis": 400}, "from -180 to 360.*got 400"),
        ({"waveform": np.zeros((2, 100_000))}, "100,000 samples, but the limit is 65,536"),
        ({"waveform": WAVEFORMS, "onset_sample": [1, 2, 3, 4]}, "one number for all clicks"),
        ({"waveform": WAVEFORMS, "Range": 1, "RANGE": 2}, "several variables for 'range'"),
        ({"waveform": WAVEFORMS, "sample_rate": 0}, "sample rate"),
        ({"waveform": WAVEFORMS, "whale": np.array(list("abcd"), object)}, "dtype str"),
    ],
)
def test_invalid_arrays_raise_input_error(tmp_path, arrays, message):
    with pytest.raises(dc.InputError, match=rf"cut\.npz.*{message}"):
        import_arrays(tmp_path, **arrays)


@pytest.mark.parametrize(
    ("dtype", "samples"),
    [(np.uint8, [0, 128, 192]), (np.uint16, [0, 32768, 49152]), (np.int16, [-32768, 0, 16384])],
)
def test_integer_samples_are_scaled(tmp_path, dtype, samples):
    clicks = import_arrays(tmp_path, waveform=np.array([samples], dtype))
    assert clicks.waveform.values.tolist() == [[-1, 0, 0.5]]


def test_unused_variables_are_named(tmp_path, caplog):
    import_arrays(tmp_path, waveform=WAVEFORMS, distance=RANGES_METRES)
    assert "not used: 'distance'." in caplog.text


def import_matlab_times(directory, **times):
    write_mat_v5(directory / "a.mat", MSN=WAVEFORMS, fs=2e5, **times)
    return dc.import_clicks(directory / "a.mat").time.values


@pytest.mark.parametrize(
    "times",
    [{"time": DATENUMS}, {"MTT": DATENUMS - 730_485}, {"time": 1717243200 + np.arange(4)}],
    ids=["datenums", "from 2000", "seconds"],
)
def test_numeric_times_are_converted(tmp_path, times):
    errors = import_matlab_times(tmp_path, **times) - np.datetime64("2024-06-01T12:00")
    assert_allclose(errors / np.timedelta64(1, "s"), np.arange(4), atol=1e-4)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ({"MTT": np.r_[DATENUMS[:3], 0]}, "click 4 is 0"),
        ({"time": np.r_[0, DATENUMS[1:]]}, "click 1 is 0"),
        ({"time": np.r_[DATENUMS[:3], np.nan]}, "click 4 is nan"),
        ({"MTT": np.r_[DATENUMS[:3] - 730_485, 0]}, "click 4 is 0"),
        ({"time": DATENUMS - 730_485}, "count days from an unknown date"),
    ],
)
def test_ambiguous_day_numbers_are_refused(tmp_path, times, message):
    with pytest.raises(dc.InputError, match=message):
        import_matlab_times(tmp_path, **times)
