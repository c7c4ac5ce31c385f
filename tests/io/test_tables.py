import csv
import re
from contextlib import suppress
from datetime import datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import distcachalot as dc
from distcachalot.io.table_writing import encode_table, write_table
from distcachalot.io.tables import Column, Table, TableSpec
from distcachalot.io.tables.time_columns import DATE_COLUMN, create_time_column
from distcachalot.io.tables.units import LENGTH
from tests.strategies import mutate_bytes

SPEC = TableSpec(
    "positions",
    [Column("hydrophone"), create_time_column("time"), DATE_COLUMN, Column("x", quantity=LENGTH)],
    [("hydrophone", "time", "x")],
)
PLAIN_CSV = (
    "hydrophone,time,x\n"
    "007,2024-06-13T12:00:00.5,1234.5\n"
    "NA,2024-06-14T00:00:01,-2\n"
    "Hé 1,2024-06-15T12:30:00,0.25\n"
)
EXPECTED_HYDROPHONES = ["007", "NA", "Hé 1"]
EXPECTED_TIMES = np.array(
    ["2024-06-13T12:00:00.5", "2024-06-14T00:00:01", "2024-06-15T12:30"], "M8[ns]"
)
EXPECTED_X_METRES = [1234.5, -2, 0.25]
CSV_DIALECTS = {
    "plain": PLAIN_CSV,
    "decimal commas": PLAIN_CSV.replace(",", ";").replace(".", ","),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "byte-order mark": "\ufeff" + PLAIN_CSV,
    "upper case and units": PLAIN_CSV.replace("hydrophone,time,x", "HYDROPHONE,Time (UTC),X [m]"),
    "spaces": PLAIN_CSV.replace(",", " , "),
    "empty rows": PLAIN_CSV.replace("\n", "\n,,\n\n"),
    "title line": "Survey of June, leg 2\n\n" + PLAIN_CSV,
    "quotation mark in title": '"Survey of June\n' + PLAIN_CSV,
    "metadata above header": "Date,2024-06-13\nHydrophone,various\n" + PLAIN_CSV,
    "repeated header": PLAIN_CSV.replace("NA,", "hydrophone,time,x\nNA,"),
    "unit row": PLAIN_CSV.replace("x\n", "x\n,UTC,m\n"),
    "padded quoted cells": re.sub(r"[^,\n]+", r' "\g<0>" ', PLAIN_CSV),
    "grouped digits": PLAIN_CSV.replace("1234.5", '"1,234.5"'),
    "separate dates": PLAIN_CSV.replace("time", "Date,Time")
    .replace("T1", ",1")
    .replace("T0", ",0"),
    "R row names": (
        '"hydrophone" "time" "x"\n"1" "007" "2024-06-13 12:00:00.5" 1234.5\n'
        '"2" "NA" "2024-06-14 00:00:01" -2\n"3" "Hé 1" "2024-06-15 12:30:00" 0.25\n'
    ),
    "NumPy comment sign": "# " + PLAIN_CSV.replace("Hé 1", '"Hé 1"').replace(",", " "),
    "CR": PLAIN_CSV.replace("\n", "\r"),
    "CRLF": PLAIN_CSV.replace("\n", "\r\n"),
    "quoted cells": re.sub(r"[^,\n]+", r'"\g<0>"', PLAIN_CSV),
    "index column": "".join(
        f"{index or ''},{line}\n" for index, line in enumerate(PLAIN_CSV.splitlines())
    ),
    "day first": PLAIN_CSV.replace("2024-06-", "").replace("T", "/06/2024 "),
    "month first": PLAIN_CSV.replace("2024-06-", "6/").replace("T", "/2024 "),
    "month names": PLAIN_CSV.replace("2024-06-", "").replace("T", "-Jun-2024 "),
    "UTC offsets": PLAIN_CSV.replace("T12:30:00", "T14:30:00+02:00"),
    "12-hour clock": (
        PLAIN_CSV.replace("T", " ")
        .replace("12:30:00", "12:30:00 PM")
        .replace("00:00:01", "12:00:01 AM")
    ),
}
PLAIN_FRAME = pd.DataFrame(
    {"hydrophone": EXPECTED_HYDROPHONES, "time": EXPECTED_TIMES, "x": EXPECTED_X_METRES}
)
FRAME_VARIANTS = {
    "plain": PLAIN_FRAME,
    "text": PLAIN_FRAME.astype(str).map(" {} ".format),
    "objects": PLAIN_FRAME.astype(object),
    "categories": PLAIN_FRAME.astype("category"),
    "nullable dtypes": PLAIN_FRAME.convert_dtypes(),
    "single precision": PLAIN_FRAME.astype({"x": "float32", "time": "M8[ms]"}),
    "time zone": PLAIN_FRAME.assign(
        time=PLAIN_FRAME.time.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    ),
    "epoch seconds": PLAIN_FRAME.assign(time=EXPECTED_TIMES.view(np.int64) / 1e9),
    "decimal commas": PLAIN_FRAME.assign(x=["1234,5", "-2", "0,25"]),
    "upper case and units": PLAIN_FRAME.set_axis(["HYDROPHONE", "Time (UTC)", "X [m]"], axis=1),
    "empty row": PLAIN_FRAME.reindex([0, 9, 1, 2]),
    "duplicate index": PLAIN_FRAME.set_axis([5, 5, 5]),
}


def parse_columns(source):
    table = Table.from_source(source, SPEC)
    return table.get_text("hydrophone"), table.parse_times("time"), table.parse_numbers("x")


def assert_expected_columns(source):
    hydrophones, times, x = parse_columns(source)
    assert hydrophones.tolist() == EXPECTED_HYDROPHONES
    assert_array_equal(times, EXPECTED_TIMES)
    assert x.tolist() == EXPECTED_X_METRES


@pytest.mark.parametrize("dialect", CSV_DIALECTS)
def test_csv_dialects_give_equal_values(tmp_path, dialect):
    (tmp_path / "table.csv").write_bytes(CSV_DIALECTS[dialect].encode())
    assert_expected_columns(tmp_path / "table.csv")


@pytest.mark.parametrize("variant", FRAME_VARIANTS)
def test_frame_variants_give_equal_values(variant):
    assert_expected_columns(FRAME_VARIANTS[variant])


@pytest.mark.parametrize("dtype", ["float64", "Float64", "object"])
def test_frame_values_keep_full_precision(dtype):
    rng = np.random.default_rng(0)
    expected_x = rng.standard_normal(1000) * 10.0 ** rng.integers(-9, 9, 1000)
    expected_times = rng.integers(10**18, 2 * 10**18, 1000).view("M8[ns]")
    frame = pd.DataFrame({"hydrophone": "A", "time": expected_times, "x": expected_x})
    _, times, x = parse_columns(frame.astype({"x": dtype}))
    assert_array_equal(times, expected_times)
    assert_array_equal(x, expected_x)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"hydrophone,time,x\nA,01/02/2024 10:00,1\n", "line 2.*ambiguous order of day"),
        (b'hydrophone,time,x\nA,1,"1,234"\n', "line 2.*decimal comma or a thousands separator"),
        (b"hydrophone,time,x\nA,1,2\nB,2,far\n", "line 3.*'far' is not a number"),
        (b"hydrophone,time,x\nA,12:00:00,2\n", "has no date"),
        (b"hydrophone,time,x\nA,1,2,3\n", "more cells"),
        (b"hydrophone,time,east\nA,1,2\n", "no column 'x'.*It has 'hydrophone', 'time', 'east'"),
        (b"hydrophone,time,x (furlongs)\nA,1,2\n", "furlongs.*must be in metres"),
        (b"hydrophone,Time (local),x\nA,1,2\n", "local.*must be in UTC"),
        (b"hydrophone,time,x\nA,1,7 30\n", "'7 30' is not a number"),
        (b'hydrophone,time,x\n"A,1,2\nB,2,3\n', "line 2.*quotation mark"),
        (b"hydrophone,time,x,X\nA,1,2,3\n", "more than one column for 'x'"),
        (PLAIN_CSV.encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_file_raises_input_error(tmp_path, content, message):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(dc.InputError, match=rf"table\.csv.*{message}"):
        parse_columns(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (PLAIN_FRAME.drop(columns="x"), "no column 'x'"),
        (pd.DataFrame(), "no column 'hydrophone', 'time', 'x'"),
        (PLAIN_FRAME.assign(X=1.0), "more than one column for 'x'"),
        (PLAIN_FRAME.assign(x=[1, np.inf, 2]), "line 3.*'inf' is not a number"),
        (PLAIN_FRAME.assign(x=[1, 2, np.nan]), "line 4.*'' is not a number"),
        (PLAIN_FRAME.assign(time=PLAIN_FRAME.time.shift()), "line 2.*'' has no date"),
        (PLAIN_FRAME.assign(hydrophone=["A", None, "B"]), "line 3.*must not be empty"),
    ],
)
def test_invalid_frame_raises_input_error(frame, message):
    with pytest.raises(dc.InputError, match=f"the table.*{message}"):
        parse_columns(frame)


def test_encode_table_escapes_formulas_and_rounds_times():
    timestamp = np.datetime64("2024-06-01T12:00:00.0000006", "ns")
    frame = pd.DataFrame({"name": ["=1+1"], "time": [timestamp], "x": [-1.5]})
    assert encode_table(frame) == b"name,time,x\n'=1+1,2024-06-01T12:00:00.000001Z,-1.5\n"


@given(st.lists(st.text('=+-@ab1,;"é ', min_size=1).map(str.strip).filter(bool), min_size=1))
@example(names=['" ,', 'a" ,"'])
def test_escaped_text_round_trips(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    write_table(pd.DataFrame({"hydrophone": names, "time": 0, "x": -1.0}), path)
    raw_cells = pd.read_csv(path, dtype=str)
    assert not raw_cells.hydrophone.str.match("[=+@-]").any()
    assert (raw_cells.x == "-1.0").all()
    assert Table.from_source(path, SPEC).get_text("hydrophone").tolist() == names


@pytest.mark.parametrize(
    ("heading", "metres_per_unit"),
    [("x (km)", 1000), ("x_ft", 0.3048), ("X [feet]", 0.3048), ("xMeters", 1)],
)
def test_heading_unit_is_converted(heading, metres_per_unit):
    _, _, x = parse_columns(PLAIN_FRAME.rename(columns={"x": heading}))
    assert x == pytest.approx(np.multiply(EXPECTED_X_METRES, metres_per_unit))


def test_declared_name_takes_precedence_over_synonym(caplog):
    frame = PLAIN_FRAME.assign(timestamp=0, x_error=1, **{"Time (local)": "noon"})
    assert_expected_columns(frame)
    Table.from_source(frame, SPEC).log_unused_columns()
    assert "not used: 'timestamp', 'x_error', 'Time (local)'." in caplog.text


def test_rows_keep_line_numbers_across_batches(tmp_path):
    rows = ["A,1,2"] * 70_000 + ["", 'A,1,"far\naway"']
    (tmp_path / "table.csv").write_text("\n".join(["hydrophone,time,x", *rows]))
    with pytest.raises(dc.InputError, match="line 70003"):
        parse_columns(tmp_path / "table.csv")


def test_oversized_file_is_refused(tmp_path):
    with (tmp_path / "table.csv").open("wb") as stream:
        stream.truncate(250_000_001)
    with pytest.raises(dc.InputError, match="at most 250 MB"):
        parse_columns(tmp_path / "table.csv")


def write_workbook(path, **rows_by_sheet):
    workbook = openpyxl.Workbook()
    for sheet_name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(sheet_name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def list_plain_rows():
    rows = zip(
        EXPECTED_HYDROPHONES,
        EXPECTED_TIMES.astype("M8[us]").tolist(),
        EXPECTED_X_METRES,
        strict=True,
    )
    return [list(PLAIN_FRAME), *map(list, rows)]


def test_workbook_gives_equal_values(tmp_path):
    rows = [[None, "Survey of June"], [], *([None, *row] for row in list_plain_rows())]
    assert_expected_columns(write_workbook(tmp_path / "t.XLSX", notes=[["x"]], data=rows))


def test_workbook_cell_types_are_preserved(tmp_path):
    rows = [
        ["hydrophone", "Date", "Time", "x"],
        [7, datetime(2024, 6, 1), time(12, 0, 1), 1.234],
        [8, datetime(2024, 6, 2), time(0, 0, 0), "0,5"],
    ]
    hydrophones, times, x = parse_columns(write_workbook(tmp_path / "t.xlsx", data=rows))
    assert hydrophones.tolist() == ["7", "8"]
    assert_array_equal(times, np.array(["2024-06-01T12:00:01", "2024-06-02"], "M8[ns]"))
    assert x.tolist() == [1.234, 0.5]


def test_workbook_sheet_is_selected_by_name(tmp_path):
    rows = list_plain_rows()
    assert_expected_columns(write_workbook(tmp_path / "t.xlsx", old=rows[:2], Positions=rows))
    with pytest.raises(dc.InputError, match="sheets 'June', 'July'"):
        parse_columns(write_workbook(tmp_path / "t.xlsx", June=rows, July=rows))


def test_invalid_workbook_raises_input_error(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", data=[[], *list_plain_rows(), ["B", 1, "far"]])
    with pytest.raises(dc.InputError, match=r"line 6.*'far' is not a number"):
        Table.from_source(path, SPEC).parse_numbers("x")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(dc.InputError, match=r"t\.xlsx is not a readable workbook"):
        parse_columns(path)


@given(mutate_bytes(st.sampled_from([text.encode() for text in CSV_DIALECTS.values()])))
def test_mutated_file_gives_values_or_input_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "mutated.csv"
    path.write_bytes(content)
    with suppress(dc.InputError):
        hydrophones, times, x = parse_columns(path)
        assert len(hydrophones) == len(times) == len(x)
        assert np.isfinite(times).all()
        assert np.isfinite(x).all()


def test_extra_columns_pass_through_track(run_cli, tmp_path):
    (tmp_path / "estimates.csv").write_text(
        "hydrophone;time;range_m;lat;=1+1;note;note;code\n"
        "-1;2024-06-01T12:00:00.5;1000,5;-28,63;@a;'-5;-x;007\n"
        "-1;2024-06-01T12:00:01.5;1001,5;;+2;b;c;010\n"
    )
    assert run_cli("track", "estimates.csv", "-o", "tracked.csv").exit_status == 0
    header, *rows = csv.reader((tmp_path / "tracked.csv").read_text().splitlines())
    assert header[-5:] == ["lat", "'=1+1", "note", "note", "code"]
    assert rows[0][-5:] == ["-28.63", "'@a", "'-5", "'-x", "007"]
    assert rows[1][-5:] == ["", "+2", "b", "c", "010"]
    assert rows[0][0] == "'-1"


def test_list_in_unused_column_does_not_set_decimal_mark(tmp_path):
    (tmp_path / "table.txt").write_text("hydrophone\ttime\tx\tnote\nA\t0\t512.345\t1,2\n")
    assert parse_columns(tmp_path / "table.txt")[2].tolist() == [512.345]
