"""A file as people save it gives the clean table's scores, at fit and at detection."""

import csv
import gzip
import io
import unicodedata
from datetime import UTC, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from samples import cloud, payments

import offbeat
from offbeat.io.read import read_table

TABLE = payments(500)


def text(separator=",", quoting=csv.QUOTE_MINIMAL, **spell):
    """`TABLE` as CSV, with the cells of some columns spelt by a function."""
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerow(TABLE.columns)
    writer.writerows([spell.get(name, str)(cell) for name, cell in row.items()] for row in TABLE.iter_rows(named=True))
    return file.getvalue()


def numbers(spell):
    return dict.fromkeys(["amount", "fee", "balance"], spell)


def below_header(line):
    return text().replace("\n", f"\n{line}\n", 1)


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


HEADER = text().split("\n")[0]
SAVED = {
    "plain": text(),
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "space after separator": text().replace(",", ", "),
    "space before quotes": text(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "bom and crlf": "\ufeff" + text().replace("\n", "\r\n"),
    "old mac": text().replace("\n", "\r"),
    "sep line": "sep=;\n" + text(";"),
    "title": "Payments, by branch\n\n" + text(),
    "padded title": "Payments,,,,,,\n,,,,,,\nExported,2024-05-01,,,,,\n" + text(),
    "group headings": ",,Money,,,Place,\n" + text(),
    "units": below_header(",,EUR,EUR,EUR,,"),
    "total": text() + "Total,,1.5,2.5,3.5,,\n",
    "empty rows": below_header("\n,,,,,,\n  ") + ",,,,,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in text().splitlines()),
    "trailing separator in rows only": HEADER + text().removeprefix(HEADER).replace("\n", ",\n").removeprefix(","),
    "header case and spaces": text().replace(HEADER, HEADER.upper().replace(",", " , ")),
    "category case and spaces": text(city=lambda city: f" {city.upper()} "),
    "separate accents": unicodedata.normalize("NFD", text()),
    "yes and no": text(online=lambda online: "Yes" if online else "NO"),
    "decimal commas": text(";", **numbers(lambda v: str(v).replace(".", ","))),
    "quoted decimal commas": text(**numbers(german)),
    "thousands points": text(";", **numbers(german)),
    "thousands commas": text(**numbers(lambda v: f"{v:,}")),
    "thousands spaces": text(";", **numbers(lambda v: german(v).replace(".", "\u00a0"))),
    "currency": text(**numbers(lambda v: f"${v:,}")),
    "accounting": text(balance=lambda v: f"({-v})" if v < 0 else str(v)),
    "exponents": text(**numbers(lambda v: f"{v:.10E}")),
    "day first": text(when=lambda t: f"{t:%d/%m/%Y %H:%M}"),
    "month first": text(when=lambda t: f"{t.month}/{t.day}/{t:%y %I:%M %p}"),
    "dotted dates": text(when=lambda t: f"{t:%d.%m.%Y %H.%M.%S}"),
    "month names": text(when=lambda t: f"{t:%a, %d %b %Y %H:%M:%S}"),
    "spreadsheet days": text(when=lambda t: str(25569 + t.replace(tzinfo=UTC).timestamp() / 86400)),
    "full stops": text(city=lambda city: f"{city}."),
    "iso with offset": text(when=lambda t: f"{t.isoformat()}+02:00"),
}


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("rows")
    for row in (["Payments"], [], [None, *TABLE.columns], *([None, *row] for row in TABLE.rows())):
        sheet.append(row)
    book.save(path)


FORMATS = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(text().encode())),
    "a.TSV": lambda path: TABLE.write_csv(path, separator="\t"),
    "a.parquet": TABLE.write_parquet,
    "a.jsonl": TABLE.write_ndjson,
    "a.json": TABLE.write_json,
    "a.xlsx": workbook,
    "a.npy": lambda path: np.save(path, TABLE.to_numpy(structured=True)),
}
OBJECTS = {
    "pandas": TABLE.to_pandas,
    "pandas objects": lambda: TABLE.to_pandas().astype(object),
    "pandas nullable": lambda: TABLE.to_pandas().convert_dtypes().astype({"city": "category"}),
    "pandas arrow": lambda: TABLE.to_pandas(use_pyarrow_extension_array=True),
    "arrow": TABLE.to_arrow,
    "lazy": TABLE.lazy,
    "categorical": lambda: TABLE.cast({"city": pl.Categorical, "fee": pl.Float32}),
    "records": TABLE.to_dicts,
    "lists": lambda: TABLE.to_dict(as_series=False),
}


@pytest.fixture(scope="module")
def same_as_clean(model):
    probe = payments(50, seed=3)
    scores, learnt = model.score(TABLE), offbeat.fit(TABLE, "knn").score(probe)

    def check(data, **options):
        assert model.score(data, **options) == pytest.approx(scores, rel=1e-9)
        assert offbeat.fit(data, "knn", **options).score(probe) == pytest.approx(learnt, rel=1e-9)

    return check


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", SAVED)
def test_saved_variants(same_as_clean, saved, name):
    same_as_clean(saved(SAVED[name]))


@pytest.mark.parametrize("name", FORMATS)
def test_formats(same_as_clean, tmp_path, name):
    FORMATS[name](tmp_path / name)
    same_as_clean(tmp_path / name)


@pytest.mark.parametrize("name", OBJECTS)
def test_objects(same_as_clean, name):
    same_as_clean(OBJECTS[name]())


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
def test_other_encodings_need_the_option(same_as_clean, saved, encoding):
    path = saved(text().encode(encoding))
    with pytest.raises(offbeat.OffbeatError, match="--encoding"):
        offbeat.fit(path)
    same_as_clean(path, encoding=encoding)


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1.5,2\n3.5,9\n2.5,4\n", ["column_1", "column_2"], 3),
        ("1.5 2\n3.5 9\n2.5 4\n", ["column_1", "column_2"], 3),
        ("0,1,2\n5,3,9\n2,2,4\n", ["0", "1", "2"], 2),
        ("place,2019,2020\nRome,5,3\nOslo,2,2\n", ["place", "2019", "2020"], 2),
        (",a,b\n0,5,3\n1,2,2\n", ["column_1", "a", "b"], 2),
        ("a,b\n1,5,3\n2,2,2\n", ["column_1", "a", "b"], 2),
        ("a,a\n5,3\n2,2\n", ["a", "a (2)"], 2),
        ("weight\n1,5\n2,25\n3\n", ["weight"], 3),
        ('a\n1\n""\n\n2\n', ["a"], 3),
        ("Report\n\nweight\n1\n2\n3\n", ["weight"], 3),
        ("Site,North\nDate,2024-01-01\n\na,b\n1,2\n3,4\n5,6\n7,8\n9,1\n", ["a", "b"], 5),
        ('size,n\n5" pipe,1\n7" pipe,2\nrod,3\n', ["size", "n"], 3),
        ('note,n\n"two\nlines, ""quoted""",1\nb,2\n', ["note", "n"], 2),
        ("a,b\nERR,ERR\n1,2\n3,4\n5,6\n", ["a", "b"], 4),
        ("kind,n\ntotal,1\npart,2\npart,3\ntotal,4\n", ["kind", "n"], 4),
        ("size,n\nm,\nl,2\ns,3\nm,4\ns,1\n", ["size", "n"], 5),
        ("a,b,c\n1,,\n2,,\n3,4,5\n", ["a", "b", "c"], 3),
        ("Pump report,2024\na,b\n1,2\n3,4\n5,6\n", ["a", "b"], 3),
        ("Temperature log\ntemp\n1\n2\n3\n", ["temp"], 3),
        ("# made by x, y\na,b\n1,2\n3,4\n5,6\n", ["a", "b"], 3),
        ("# a b\n1.5 2\n3.5 9\n2.5 4\n", ["a", "b"], 3),
        ("full name,v,v\nbob,NA,?\nann,1,2\ncy,3,4\ndi,5,6\n", ["full name", "v", "v (2)"], 4),
        ("a,b\n(null),(null)\n1,2\n3,4\n5,6\n", ["a", "b"], 4),
        ("store,2024-01,2024-02\nx,5,3\ny,2,2\n", ["store", "2024-01", "2024-02"], 2),
        ("s,63,125,250,500\nx,5,3,4,4\ny,2,2,1,9\n", ["s", "63", "125", "250", "500"], 2),
        ("name,city\nAnn,Rome\nBo,Oslo\n", ["name", "city"], 2),
    ],
)
def test_layouts(saved, content, names, rows):
    frame = read_table(saved(content)).frame
    assert (frame.columns, frame.height) == (names, rows)


def test_layout_options(saved):
    path = saved("x:y\n7:8\n1:2\n")
    assert read_table(path, separator=":", header_row=2).frame.to_dicts() == [{"7": "1", "8": "2"}]
    assert read_table(path, separator=":", header_row=0).frame.height == 3


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        ("\n\n", "a.csv", "empty"),
        ("a,b\n", "a.csv", "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "a.csv", "line 3"),
        ("a,b\n" + "1,2\n" * 500 + "3,4,5\n", "a.csv", "line 502"),
        ('a,b\n1,2\n3,"cut\noff in\nthe middle', "a.csv", "line 3"),
        ('{"a": 1}\n{"a": \n', "a.jsonl", "line 2"),
        (gzip.compress(b"a,b\n1,2\n" * 99)[:30], "a.csv.gz", "gzip"),
        ("a,b\n1,2\n", "a.parquet", "Parquet"),
        ("a,b\n1,2\n", "a.xlsx", "workbook"),
        ("a,b\n1,2\n", "a.npy", "npy"),
    ],
)
def test_bad_files_are_named(saved, content, name, message):
    with pytest.raises(offbeat.OffbeatError, match=message) as raised:
        read_table(saved(content, name))
    assert name in str(raised.value)


def test_a_workbook_keeps_every_digit(tmp_path):
    values = [1e-12, 0.1234567890123, 1.234]
    pd.DataFrame({"x": values, "id": ["007", "008", "009"]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert read_table(tmp_path / "a.xlsx").frame.to_dict(as_series=False) == {"x": values, "id": ["007", "008", "009"]}


def test_nested_records_are_scored_by_member():
    model = offbeat.fit([{"device": {"load": x, "os": "a"}, "tags": [1]} for x in cloud(100)["x0"]])
    assert model.detect([{"device": {"load": 0.0, "os": "b"}}])["reason"][0] == 'device.os "b" never seen'


def test_json_values_of_mixed_types_lose_nothing(saved):
    frame = read_table(saved('{"o": {"x": 10}, "l": [1, 2]}\n{"o": {"x": 9.5}, "l": [1.5]}\n', "a.jsonl")).frame
    assert frame.to_dict(as_series=False) == {"o": [{"x": 10}, {"x": 9.5}], "l": ["[1, 2]", "[1.5]"]}
    model = offbeat.fit([{"o": {"x": x}} for x in cloud(100)["x0"]])
    assert model.detect([{"o": None}])["reason"][0].startswith("o.x is empty")


def test_pandas_numbered_columns_and_single_rows():
    frame = pd.DataFrame(cloud(100, 3).to_numpy() + np.array([0, 100, 1000]))
    assert np.array_equal(offbeat.fit(frame).score(frame[[2, 1, 0]]), offbeat.fit(frame).score(frame))
    frame.columns = ["*", "^a.*$", "c"]
    assert offbeat.fit(frame).score(frame.iloc[3]) == pytest.approx(offbeat.fit(frame).score(frame)[3])


def test_an_empty_row_inside_a_table_is_mentioned(saved):
    assert "1 empty row" in read_table(saved("a,b\n1,2\n,\n3,4\n,\n\n")).notices[0]


def test_a_workbook_keeps_its_types(tmp_path):
    row = {"at": time(0, 5), "day": datetime(2024, 3, 1, 8), "ok": True, "took": timedelta(hours=30)}
    book = openpyxl.Workbook()
    for cells in (row, row.values(), row.values()):
        book.active.append(list(cells))
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").frame.row(0, named=True) == row


@pytest.mark.parametrize(("second", "rows"), [("kg,$,-", 3), ("-,-,-", 4)])
def test_a_dash_in_a_row_of_units(tmp_path, second, rows):
    (tmp_path / "t.csv").write_text(f"mass,price,count\n{second}\n1,2,3\n4,5,6\n7,8,9\n")
    assert read_table(tmp_path / "t.csv").frame.height == rows


@pytest.mark.parametrize("line", [",-,-", "----,----,----"])
def test_a_line_of_dashes_below_the_header_is_no_record(tmp_path, line):
    (tmp_path / "a.csv").write_text(f"name,a,b\n{line}\n" + "x,1,2\n" * 5)
    assert read_table(tmp_path / "a.csv").frame.rows() == [("x", "1", "2")] * 5
