import csv
import io
import os
import stat
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import polars as pl
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offbeat import OffbeatError
from offbeat.io.atomic import check_target, replacing
from offbeat.io.read import read_table
from offbeat.io.write import beside, write_frames, write_table

ID = 1234567890123456789
RISKY = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "-2+3", "{=1+1}", "http://example.com"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet", "jsonl", "json", "xlsx", "npy"])
def test_ids_and_text_survive(tmp_path, suffix):
    frame = pl.DataFrame(
        {"id": ["007", "12345678901234567890"], "city": ['Köln, "Süd"', "北京"], "x": ["-1.5", "2.25"]}
    )
    write_table([(frame, ["x"])], tmp_path / f"out.{suffix}")
    back = read_table(tmp_path / f"out.{suffix}").frame
    assert back.cast(pl.String).equals(frame)
    assert back["x"].dtype == (pl.String if "sv" in suffix else pl.Float64)


def test_formulas_are_text_in_csv(tmp_path):
    harmless = ["-1.5", "+3", "-1,5", "-1e-3", "-", "a=b"]
    cells = RISKY[:7] + harmless
    write_table(
        [(pl.DataFrame({"=A1": cells, "kind": pl.Series(cells, dtype=pl.Categorical)}), [])], tmp_path / "out.csv"
    )
    with (tmp_path / "out.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == ["'=A1", "kind"]
    assert rows == [[cell, cell] for cell in [f"'{cell}" for cell in RISKY[:7]] + harmless]


def test_signed_amounts_are_no_formulas(tmp_path):
    harmless = ["-68 ms", "-1.2k", "+3 °C", "-5 µs", "-USD 5", "-5.00 EUR", "-1,200.50 DR", "-12 USD CR", "-¥300"]
    harmless += ["-1m30s", "-7 lb 4 oz", "-5 km/h", "-$1.5bn", "-3 m²", "-5 € DR"]
    risky = ["-5 m2", "-USD5", "-1 A1", "-1 A1 B", "-$A$1", "-1 ms+1", "-1 a&b", "-1 SUM(1)", "-1 cmd|x", "-1 a!b"]
    risky += ["-1/0", "-1 a/b", "-1 a:a", "-ms", "=5 ms", "@5 ms", "-5 ms\n=1", "-1 a*b", '-1 "a"']
    write_table([(pl.DataFrame({"a": harmless + risky}), [])], tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["a"].to_list() == harmless + [f"'{cell}" for cell in risky]


def test_formulas_are_text_in_a_workbook(tmp_path):
    write_table([(pl.DataFrame({"=A1": RISKY, "n": [10**17 + 1] * 9, "x": np.nan}), [])], tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"]] == [
        (t, "s", None) for t in ["=A1", *RISKY]
    ]
    assert sheet["B2"].value == "100000000000000001"


def test_an_input_column_with_a_results_name_is_kept():
    assert beside(pl.DataFrame({"reason": ["mine"]}), pl.DataFrame({"reason": ["ours"]})).to_dicts() == [
        {"reason (input)": "mine", "reason": "ours"}
    ]


@pytest.mark.parametrize(
    ("failure", "seen"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space"), OffbeatError)]
)
def test_a_failed_write_leaves_the_old_file(tmp_path, failure, seen):
    def fail():
        with replacing(tmp_path / "out") as file:
            file.write(b"half")
            raise failure

    (tmp_path / "out").write_text("old")
    with pytest.raises(seen):
        fail()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "out").touch(0o600)
    with replacing(tmp_path / "out") as file:
        file.write(b"new")
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o600


def test_an_input_is_recognised_under_another_name(tmp_path):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to("in.csv")
    with pytest.raises(OffbeatError, match="is an input"):
        check_target(tmp_path / "link.csv", tmp_path / "in.csv")


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "parquet", "jsonl", "json", "xlsx", "xlsx.gz", "npy"])
def test_a_file_has_the_columns_of_all_batches_and_their_long_ids(tmp_path, suffix):
    frames = [
        pl.DataFrame({"id": [ID], "score": [0.5]}),
        pl.DataFrame({"id": [7.5], "note": ["late"], "score": [1.5]}),
        pl.DataFrame({"count": [ID], "score": [2.5]}),
    ]
    write_table([(frame, []) for frame in frames], tmp_path / f"out.{suffix}")
    back = read_table(tmp_path / f"out.{suffix}").frame.cast(pl.String).fill_null("")
    assert back.columns == ["id", "note", "count", "score"]
    assert back.rows() == [(str(ID), "", "", "0.5"), ("7.5", "late", "", "1.5"), ("", "", str(ID), "2.5")]


CELLS = st.none() | st.text('a,"\n\r\t =\x00\ufeff#', max_size=4)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.dictionaries(st.sampled_from(["a", "=b", 'c,"\n']), CELLS), min_size=1, max_size=4))
def test_csv_with_late_columns_is_that_of_the_whole_table(tmp_path_factory, records):
    folder = tmp_path_factory.mktemp("late")
    frames = [pl.DataFrame([record | {"score": "1"}]).cast(pl.String) for record in records]
    write_table([(frame, []) for frame in frames], folder / "parts.csv")
    whole = pl.concat(frames, how="diagonal")
    with (folder / "parts.csv").open(newline="") as file:
        order = [name.lstrip("'") for name in next(csv.reader(file))]
    assert sorted(order) == sorted(whole.columns)
    write_table([(whole.select(order), [])], folder / "whole.csv")
    assert (folder / "parts.csv").read_bytes() == (folder / "whole.csv").read_bytes()


def test_csv_in_a_pipe_goes_on_and_names_each_late_column_once():
    records = [{"a": 1, "b": 2}, {"b": 3, "c": 4}, {"c": 5, "a": 6}]
    pipe, told = io.BytesIO(), []
    write_frames([(pl.DataFrame([record]), []) for record in records], pipe, ".csv", left_out=told.append)
    assert (pipe.getvalue(), told) == (b"a,b\n1,2\n,3\n6,\n", [["c"]])


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("name", ["text", "北京", "x" * 70_000], ids=len)
def test_an_array_is_what_numpy_would_save(tmp_path, monkeypatch, name):
    monkeypatch.setattr("offbeat.io.write_array.ARRAY_BLOCK_BYTES", 50)
    frame = pl.DataFrame({name: ["é", None, "abc"], "n": [1, None, 3], "day": date(1850, 1, 2), "flag": True})
    write_table([(frame, [])], tmp_path / "out.npy")
    back = np.load(tmp_path / "out.npy", max_header_size=10**6)
    assert back.dtype == np.dtype([(name, "U3"), ("n", "f8"), ("day", "M8[D]"), ("flag", "?")])
    assert back[::2].tolist() == [("é", 1.0, date(1850, 1, 2), True), ("abc", 3.0, date(1850, 1, 2), True)]


def test_an_array_that_one_long_cell_would_blow_up_is_refused(tmp_path):
    frame = pl.DataFrame({"note": ["x" * 100_000] + ["y"] * 20_000})
    with pytest.raises(OffbeatError, match=r'"note".*7,630 MB'):
        write_table([(frame, [])], tmp_path / "out.npy")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def like_windows(monkeypatch):
    """No nameless files, and a file that is open can be neither removed nor renamed."""

    def guarded(call):
        def refusing(path, *more, dir_fd=None):
            full = Path(path) if dir_fd is None else Path(f"/proc/self/fd/{dir_fd}", path)
            if any(Path(held.path) == full.resolve() for held in psutil.Process().open_files()):
                raise PermissionError(13, "The file is being used by another process")
            return call(full, *more)

        return refusing

    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    for name in ("unlink", "remove", "replace", "rename"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))


@pytest.mark.usefixtures("like_windows")
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_drafts_are_closed_before_they_are_removed_or_renamed(tmp_path, suffix):
    def interrupted():
        yield pl.DataFrame({"a": [2]}), []
        raise KeyboardInterrupt

    target = tmp_path / f"out.{suffix}"
    write_table([(pl.DataFrame({"a": [1]}), [])], target)
    written = target.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        write_table(interrupted(), target)
    assert [(path, path.read_bytes()) for path in tmp_path.iterdir()] == [(target, written)]


def test_an_open_descriptor_is_appended_to_and_not_replaced(tmp_path):
    (tmp_path / "log").write_text("old\n")
    with (tmp_path / "log").open("ab") as log:
        write_table([(pl.DataFrame({"a": [1]}), [])], Path(f"/dev/fd/{log.fileno()}"))
    assert (tmp_path / "log").read_text() == "old\na\n1\n"


def written_cells(values, folder):
    write_table([(pl.DataFrame({"v": values}), [])], folder / "out.xlsx")
    return [cell.value for cell in openpyxl.load_workbook(folder / "out.xlsx").active["A"][1:]]


@pytest.mark.parametrize(
    "values",
    [
        [0.1 + 0.2, 1.7976931348623157e308, -2.2250738585072014e-308, 1e22, 123456789.12345679],
        [datetime(1900, 3, 1), datetime(2024, 5, 6, 7, 8, 9, 123_000), datetime(9999, 12, 31, 23, 59, 59)],
        [time(0), time(23, 59, 59, 999_000)],
        [timedelta(0), timedelta(hours=36), timedelta(days=400, milliseconds=1)],
        [True, False],
        ["<r>a</r>", "<r><t>b&</t></r>", " a\tb\n"],
    ],
)
def test_a_workbook_holds_these_as_they_are(tmp_path, values):
    assert written_cells(values, tmp_path) == values


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (
            [date(1, 1, 1), date(1899, 12, 31), date(1900, 2, 28), date(1900, 3, 1)],
            ["0001-01-01", "1899-12-31", "1900-02-28", datetime(1900, 3, 1)],
        ),
        ([datetime(1900, 1, 1, 12)], ["1900-01-01 12:00:00.000000"]),
        ([datetime(2024, 1, 1, 0, 0, 0, 1)], ["2024-01-01 00:00:00.000001"]),
        ([datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))], ["2024-01-01 00:00:00.000000+09:00"]),
        ([time(1, 2, 3, 4)], ["01:02:03.000004"]),
        ([timedelta(hours=-6), timedelta(hours=6)], ["-PT6H", timedelta(hours=6)]),
        ([Decimal("0.12345678901234567891"), Decimal("19.99")], ["0.12345678901234567891", 19.99]),
        ([Decimal(10**20)], [str(10**20)]),
        ([5e-324, float("-inf")], ["5e-324", "-inf"]),
    ],
)
def test_what_excel_would_change_is_written_as_text(tmp_path, values, expected):
    assert written_cells(values, tmp_path) == expected


def test_control_characters_survive_a_workbook(tmp_path):
    frame = pl.DataFrame({"a\x07": ["\x00\x1b[2J", "a\r\nb", "_x0041_", "\x85\uffff"], "n": 1})
    write_table([(frame, [])], tmp_path / "out.xlsx")
    assert read_table(tmp_path / "out.xlsx").frame.rows(named=True) == frame.rows(named=True)


@pytest.mark.parametrize("frame", [{"x" * 32_768: [1]}, {"a": ["x" * 32_768]}], ids=["heading", "cell"])
def test_text_too_long_for_a_workbook_is_refused(tmp_path, frame):
    with pytest.raises(OffbeatError, match="32,767 characters"):
        write_table([(pl.DataFrame(frame), [])], tmp_path / "out.xlsx")


@pytest.mark.usefixtures("like_windows")
@pytest.mark.parametrize(
    "step", ["xlsxwriter.worksheet.Worksheet.write_number", "xlsxwriter.worksheet.Worksheet._write_page_margins"]
)
@pytest.mark.parametrize(
    ("failure", "seen"), [(KeyboardInterrupt, KeyboardInterrupt), (lambda: OSError(28, "No space"), OffbeatError)]
)
def test_a_workbook_that_fails_leaves_no_temporary_file(tmp_path, monkeypatch, step, failure, seen):
    def fail(*_):
        raise failure()

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(step, fail)
    with pytest.raises(seen):
        write_table([(pl.DataFrame({"a": [1]}), [])], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
