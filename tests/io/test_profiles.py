from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import distcachalot as dc
from distcachalot.core.hydrophones import Mooring
from distcachalot.io.hydrophone_tables import read_hydrophone_depths
from tests.strategies import mutate_bytes

DEPTHS_METRES = np.array([0.0, 100, 700, 1500])
SOUND_SPEEDS_METRES_PER_SECOND = np.array([1531.0, 1527.5, 1509, 1492])
SPEED_TABLE = pd.DataFrame({"depth": DEPTHS_METRES, "sound_speed": SOUND_SPEEDS_METRES_PER_SECOND})
CTD_CAST = pd.DataFrame(
    {"pressure": [5.0, 500, 1000], "temperature": [25.0, 10, 5], "salinity": [36.0, 35, 35]}
)


def compute_mackenzie_speed(depth, temperature, salinity):
    """Compute the sound speed in m/s by Mackenzie (1981), which is independent of TEOS-10."""
    temperature_term = 4.591 * temperature - 5.304e-2 * temperature**2 + 2.374e-4 * temperature**3
    return (
        1448.96
        + temperature_term
        + (1.34 - 1.025e-2 * temperature) * (salinity - 35)
        + 1.63e-2 * depth
        + 1.675e-7 * depth**2
    )


def assert_matches_cast(profile):
    assert_allclose(profile.depths, [4.96, 495.4, 989.5], atol=2)
    expected_speeds = compute_mackenzie_speed(
        profile.depths, CTD_CAST.temperature, CTD_CAST.salinity
    )
    assert_allclose(profile.speeds, expected_speeds, atol=0.4)


@pytest.mark.parametrize(
    "text",
    [
        "depth,sound_speed\n0,1531\n100,1527.5\n700,1509\n1500,1492\n",
        "Cast 7\n\nDepth (m);Sound Velocity (m/s)\n1500;1492\n700;1509\n\n100;1527,5\n0;1531\n",
        "z\tc\n0\t1531\n-100\t1527.5\n-400\t-999\n-700\t1509\n-900\t\n-1500\t1492\n",
        (
            "depth,sound_speed\n-0.4,340\n0.2,0\n"
            "0,1531\n100,1527\n700,1509\n1500,1492\n700,1509\n100,1528\n"
        ),
        "depth,temperature,speed\nm,degree_C,m s-1\n0,,1531\n100,,1527.5\n700,,1509\n1500,,1492\n",
    ],
    ids=["plain", "spreadsheet", "missing values", "samples in air and upcast", "unit row"],
)
def test_table_dialects_give_equal_profiles(tmp_path, text):
    (tmp_path / "profile.csv").write_text(text)
    profile = dc.read_sound_speed_profile(tmp_path / "profile.csv")
    assert_allclose(profile.interpolate_speeds(DEPTHS_METRES), SOUND_SPEEDS_METRES_PER_SECOND)


def test_profile_is_extended_with_the_pressure_gradient():
    assert dc.read_sound_speed_profile(SPEED_TABLE).interpolate_speeds(2500) == pytest.approx(1508)
    assert dc.read_sound_speed_profile("1490").interpolate_speeds(2500) == 1490


def test_speed_is_computed_from_temperature_and_salinity():
    assert_matches_cast(dc.read_sound_speed_profile(CTD_CAST))
    assert_matches_cast(dc.read_sound_speed_profile(CTD_CAST.assign(sound_speed=np.nan)))


SEABIRD_TEXT = (
    "# name 0 = prDM: Pressure\n# name 1 = t090C: T\n# name 2 = sal00: S\n"
    "# bad_flag = -9.990e-29\n*END*\n"
    "0.3 21 0.01\n"  # in air
    + CTD_CAST.to_csv(sep=" ", header=False, index=False)
    + "1200 -9.990e-29 35\n"
)
EXCHANGE_TEXT = (
    "CTD,2024\nLATITUDE = 40\nCTDPRS,CTDTMP,CTDSAL,CTDSAL_FLAG_W\nDBAR,ITS-90,PSS-78,\n"
    + CTD_CAST.assign(flag=2).to_csv(header=False, index=False)
    + "1200,4,20,4\nEND_DATA\n"
)
XBT_TEXT = (
    "Field1 : Depth (m)\nField2 : Sound Velocity (m/s)\nField3 : Temperature (°C)\n// Data\n"
    + SPEED_TABLE.assign(temperature=9).to_csv(sep="\t", header=False, index=False)
)
CAST_TEXTS = {"a.cnv": SEABIRD_TEXT, "a_ct1.csv": EXCHANGE_TEXT, "a.edf": XBT_TEXT}


def test_seabird_cast_is_read(tmp_path):
    (tmp_path / "cast.cnv").write_text(SEABIRD_TEXT)
    assert_matches_cast(dc.read_sound_speed_profile(tmp_path / "cast.cnv"))
    (tmp_path / "cast.cnv").write_text(SEABIRD_TEXT + "1300 4")
    with pytest.raises(dc.InputError, match="line 11: expected 3 values"):
        dc.read_sound_speed_profile(tmp_path / "cast.cnv")


def test_exchange_cast_is_read(tmp_path):
    (tmp_path / "a_ct1.csv").write_text(EXCHANGE_TEXT)
    assert_matches_cast(dc.read_sound_speed_profile(tmp_path / "a_ct1.csv"))


def test_xbt_cast_is_read(tmp_path):
    (tmp_path / "a.EDF").write_text(XBT_TEXT, encoding="latin-1")
    assert_allclose(
        dc.read_sound_speed_profile(tmp_path / "a.EDF").speeds, SOUND_SPEEDS_METRES_PER_SECOND
    )


@given(st.sampled_from(list(CAST_TEXTS)), st.data())
def test_mutated_cast_gives_profile_or_input_error(tmp_path_factory, file_name, data):
    path = tmp_path_factory.getbasetemp() / file_name
    path.write_bytes(data.draw(mutate_bytes(st.just(CAST_TEXTS[file_name].encode("latin-1")))))
    with suppress(dc.InputError):
        profile = dc.read_sound_speed_profile(path)
        assert (np.diff(profile.depths) > 0).all()
        assert (np.abs(profile.speeds - 1500) < 300).all()


def test_stated_units_are_converted():
    columns = {
        "Pressure (kPa)": 10 * CTD_CAST.pressure,
        "Temp (°F)": 1.8 * CTD_CAST.temperature + 32,
        "Salinity [PSU]": CTD_CAST.salinity,
    }
    assert_matches_cast(dc.read_sound_speed_profile(pd.DataFrame(columns)))


def test_non_argo_netcdf_file_raises_input_error(tmp_path):
    xr.Dataset({"wind": ("time", [1.0])}).to_netcdf(tmp_path / "a.nc", engine="scipy")
    with pytest.raises(dc.InputError, match=r"a\.nc is not an Argo profile"):
        dc.read_sound_speed_profile(tmp_path / "a.nc")


@pytest.mark.parametrize(
    ("file_name", "depth", "expected_speed"),
    [
        ("D4900785_048.nc", 700, 1509.1),  # as in bahamas_argo.csv
        ("T5_00003-salinity-38.edf", 1830, 1536.06),
        ("_tan1802_094_ctd_converted.cnv", 800, 1461.8),
        ("a22_00025_00001_ct1.csv", 4460, compute_mackenzie_speed(4460, 4.11, 34.99)),
    ],
)
def test_real_casts_are_read(real_data_directory, file_name, depth, expected_speed):
    profile = dc.read_sound_speed_profile(real_data_directory / "profiles" / file_name)
    assert profile.interpolate_speeds(depth) == pytest.approx(expected_speed, abs=1)
    assert profile.speeds.min() > 1435  # samples measured in air have lower speeds


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            SPEED_TABLE.assign(sound_speed=SOUND_SPEEDS_METRES_PER_SECOND / 1000),
            r"line 3: the 'sound_speed' .* must be in m/s",
        ),
        (SPEED_TABLE.assign(sound_speed=SOUND_SPEEDS_METRES_PER_SECOND * 3.28), "must be in m/s"),
        (SPEED_TABLE.assign(depth=DEPTHS_METRES / 1000), "Depths must be in metres"),
        (SPEED_TABLE.assign(depth=-DEPTHS_METRES), "positive downwards"),
        (SPEED_TABLE.assign(depth=DEPTHS_METRES * 3.28), "metres, not feet"),
        (
            SPEED_TABLE.rename(columns={"depth": "Depth (yards)"}),
            r"'Depth \(yards\)', but 'depth' must be in metres",
        ),
        (CTD_CAST.assign(temperature=CTD_CAST.temperature + 273.15), "must be in °C"),
        (CTD_CAST.assign(temperature=CTD_CAST.temperature * 1.8 + 32), "must be in °C"),
        (CTD_CAST.assign(salinity=CTD_CAST.salinity / 1000), "must be in PSU"),
        (CTD_CAST.drop(columns="salinity"), "has no column"),
        (SPEED_TABLE[:0], "must have values of 'depth'"),
        (1.5, "between 1300 and 1700 m/s; got 1.5"),
    ],
)
def test_invalid_units_and_columns_raise_input_error(source, message):
    with pytest.raises(dc.InputError, match=message):
        dc.read_sound_speed_profile(source)


@given(st.integers(0, 1000))
def test_dense_cast_is_simplified_within_tolerance(seed):
    depths = np.random.default_rng(seed).uniform(0, 2000, 1500)
    speeds = 1490 + 40 * np.exp(-depths / 400) + np.sin(depths / 70)
    profile = dc.read_sound_speed_profile(pd.DataFrame({"depth": depths, "sound_speed": speeds}))
    assert len(profile.depths) <= 64
    assert_allclose(profile.interpolate_speeds(depths), speeds, atol=0.15)


def test_hydrophone_depth_reader_ignores_coordinates_and_unrequested_hydrophones():
    table = pd.DataFrame(
        {"Hydrophone": list("ABC"), "Depth (m)": [900, None, 20], "Water depth (m)": [905, 1, None]}
    )
    assert read_hydrophone_depths(table, np.array(["C", "A"])).moorings == {
        "A": Mooring(900, 905),
        "C": Mooring(20, None),
    }
