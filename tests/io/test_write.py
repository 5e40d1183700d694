import csv
import stat

import numpy as np
import openpyxl
import polars as pl
import pytest

from offbeat import OffbeatError
from offbeat.io.atomic import check_target, replacing
from offbeat.io.read import read_table
from offbeat.io.write import beside, write_table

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
