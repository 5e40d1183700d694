"""Reading workbooks."""

import io
import struct
import zipfile
from datetime import datetime, time, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter

import offbeat
from offbeat.io.read import read_table
from offbeat.io.write import write_table

SHEET = "xl/worksheets/sheet1.xml"


def workbook(path, columns, **options):
    """`columns` maps a heading to a number format and the cells. Text that starts with # is an error value."""
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        for j, (name, (style, cells)) in enumerate(columns.items()):
            sheet.write(0, j, name)
            for i, cell in enumerate(cells, 1):
                if str(cell).startswith("#"):
                    sheet.write_formula(i, j, "=1/0", None, cell)
                else:
                    sheet.write(i, j, cell, book.add_format({"num_format": style}))
    return path


def read_back(folder, style, cells, **options):
    path = workbook(folder / "a.xlsx", {"n": ("0", range(len(cells))), "v": (style, cells)}, **options)
    return read_table(path).frame["v"].to_list()


def hours(*counts):
    return [timedelta(hours=count) for count in counts]


CELLS = {
    "a zero among dates": ("yyyy-mm-dd", [45_000, 0], ["2023-03-15 00:00:00", "00:00:00"]),
    "early 1900": ("yyyy-mm-dd", [1, 59, 61], [datetime(1900, 1, 1), datetime(1900, 2, 28), datetime(1900, 3, 1)]),
    "before 1900": ("yyyy-mm-dd hh:mm", [-18_260.5, 45_000], [datetime(1849, 12, 31, 12), datetime(2023, 3, 15)]),
    "only before 1900": ("yyyy-mm-dd", [-1, -2], [datetime(1899, 12, 29), datetime(1899, 12, 28)]),
    "past the calendar": ("yyyy-mm-dd", [0, 1e12], ["00:00:00", "1000000000000"]),
    "times": ("hh:mm:ss.000", [0, 0.75 + 0.25 / 86_400], [time(0), time(18, 0, 0, 250_000)]),
    "short durations": ("[h]:mm", [0, 0.5], hours(0, 12)),
    "long durations": ("[h]:mm", [1.5, 59.5, 60.5, 61.5, 400.25, -0.25], hours(36, 1428, 1452, 1476, 9606, -6)),
    "sums of hours as times": ("hh:mm", [0.5, 1.5, -0.25], hours(12, 36, -6)),
    "an error among durations": ("[h]:mm", [1.5, "#N/A", None], ["129600", "#N/A", None]),
    "an error among numbers": ("0.0", [0.1234567890123, "#DIV/0!", 2], ["0.1234567890123", "#DIV/0!", "2"]),
    "codes": ("@", ["1e5", "2"], ["1e5", "2"]),
    "long decimals as text": ("@", ["0.12345678901234567891"], ["0.12345678901234567891"]),
    "tiny and huge": ("0", [1e-300, 1e22, 1.5], [1e-300, 1e22, 1.5]),
}


@pytest.mark.parametrize("case", CELLS)
def test_cells_are_read_as_they_are_meant(tmp_path, case):
    style, cells, expected = CELLS[case]
    assert read_back(tmp_path, style, cells) == expected


def test_the_1904_date_system(tmp_path):
    expected = [datetime(1904, 1, 2), datetime(2027, 3, 16, 12), datetime(1903, 12, 31)]
    assert read_back(tmp_path, "yyyy-mm-dd hh:mm", [1, 45_000.5, -1], date_1904=True) == expected
    assert read_back(tmp_path, "[h]:mm", [-0.25, 1.5], date_1904=True) == hours(-6, 36)


def test_a_table_that_starts_far_from_the_corner(tmp_path):
    book = openpyxl.Workbook()
    for i, row in enumerate([("day", "n"), (datetime(1850, 1, 2), 1), (datetime(2020, 1, 1), 2)], 500):
        book.active.cell(i, 30, row[0])
        book.active.cell(i, 32, row[1])
    book.save(tmp_path / "a.xlsx")
    for options in ({}, {"header_row": 500}):
        frame = read_table(tmp_path / "a.xlsx", **options).frame
        assert frame.rows() == [(datetime(1850, 1, 2), 1), (datetime(2020, 1, 1), 2)]


def test_error_cells_and_zero_dates_are_flagged_as_in_csv(tmp_path):
    days = 45_000 + np.arange(200) % 28
    fees = np.random.default_rng(0).normal(2, 0.2, 200)
    model = offbeat.fit(workbook(tmp_path / "normal.xlsx", {"day": ("yyyy-mm-dd", days), "fee": ("0.0", fees)}))
    new = {"day": ("yyyy-mm-dd", [45_003, 45_003, 0]), "fee": ("0.0", [2, "#DIV/0!", 2])}
    (tmp_path / "new.csv").write_text("day,fee\n2023-03-18,2\n2023-03-18,#DIV/0!\n1900-01-00,2\n")
    results = model.detect(workbook(tmp_path / "new.xlsx", new))
    assert results["is_anomaly"].to_list() == [False, True, True]
    assert results["anomaly_score"].equals(model.detect(tmp_path / "new.csv")["anomaly_score"])


def test_an_error_cell_does_not_turn_a_decimal_point_into_a_thousands_mark(tmp_path):
    fees = np.random.default_rng(0).normal(2, 0.2, 200)
    model = offbeat.fit(pl.DataFrame({"fee": [f"{fee:.2f}".replace(".", ",") for fee in fees]}), "gaussian")
    path = workbook(tmp_path / "new.xlsx", {"fee": ("0.000", [2.001, 1.999, "#N/A"])})
    assert model.score(path)[:2] == pytest.approx(model.score({"fee": [2.001, 1.999]}))


def test_written_workbooks_read_back(tmp_path):
    frame = pl.DataFrame(
        {
            "moment": [datetime(1850, 1, 1), datetime(2024, 5, 6, 7, 8, 9, 123_000)],
            "exact": [datetime(2024, 1, 1, 0, 0, 0, 1), None],
            "span": hours(0.5, 9000),
            "x": [0.1 + 0.2, 1e-300],
        }
    )
    write_table([(frame, [])], tmp_path / "out.xlsx")
    assert read_table(tmp_path / "out.xlsx").frame.equals(frame)


def with_stray_cell(path, place, sheet_name="data"):
    book = openpyxl.Workbook()
    book.active.title = "data"
    for row in [("a", "b"), (1, 2), (3, 4)]:
        book.active.append(row)
    book.create_sheet("notes")["A1"] = "about"
    book[sheet_name][place] = "x"
    book.save(path)
    return path


@pytest.mark.parametrize("place", ["XFD1048576", "CA1048576", "XFD5000"])
@pytest.mark.parametrize("sheet", ["data", "notes"])
def test_a_cell_far_down_and_right_is_refused(tmp_path, place, sheet):
    with pytest.raises(offbeat.OffbeatError, match=f'sheet "{sheet}".*stray cell.*--sheet'):
        read_table(with_stray_cell(tmp_path / "a.xlsx", place, sheet))


@pytest.mark.parametrize(
    ("place", "sheet", "options", "shape"),
    [
        ("XFD2", "data", {}, (2, 3)),
        ("A1048576", "data", {}, (3, 2)),
        ("A1048576", "notes", {}, (2, 2)),
        ("XFD1048576", "notes", {"sheet": "data"}, (2, 2)),
    ],
)
def test_other_far_cells_leave_the_table_readable(tmp_path, place, sheet, options, shape):
    frame = read_table(with_stray_cell(tmp_path / "a.xlsx", place, sheet), **options).frame
    assert (frame.shape, frame["b"].to_list()[:2]) == (shape, [2, 4])


def edited(path, old, new):
    """Replace text in the first sheet's XML."""
    with (
        zipfile.ZipFile(io.BytesIO(path.read_bytes())) as source,
        zipfile.ZipFile(path, "w", 8, compresslevel=1) as copy,
    ):
        assert old in source.read(SHEET)
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old, new) if name == SHEET else source.read(name))
    return path


@pytest.mark.parametrize("claim", [b"A1:XFD1048576", b"A1:A1"])
def test_false_dimensions_do_not_matter(tmp_path, claim):
    path = edited(workbook(tmp_path / "a.xlsx", {"a": ("0", [1, 2])}), b"A1:A3", claim)
    assert read_table(path).frame["a"].to_list() == [1, 2]


def test_a_zip_bomb_is_refused_even_if_it_lies_about_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr("offbeat.io.sheets.UNPACKED_ALLOWANCE", 0)
    monkeypatch.setattr("offbeat.io.sheets.UNPACKED_MULTIPLE", 50)
    path = edited(workbook(tmp_path / "a.xlsx", {"a": ("0", [1])}), b"<sheetData>", b"<sheetData>" + b" " * 10**7)
    with pytest.raises(offbeat.OffbeatError, match="unpacks to more than"):
        read_table(path)
    with zipfile.ZipFile(path) as archive:
        size = archive.getinfo(SHEET).file_size
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", size), struct.pack("<I", 1000)))
    with pytest.raises(offbeat.OffbeatError, match="damaged"):
        read_table(path)


def test_one_long_text_in_many_cells_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("offbeat.io.sheets.MEMORY_ALLOWANCE", 100 << 20)
    path = workbook(tmp_path / "a.xlsx", {"x" * 32_000: ("0", [1])})
    edited(path, b"</sheetData>", b'<row><c t="s"><v>0</v></c></row>' * 100_000 + b"</sheetData>")
    with pytest.raises(offbeat.OffbeatError, match="MB of memory"):
        read_table(path)


def open_document(path, rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = f'<table:table table:name="a">{rows}</table:table>'
    body = f"<office:body><office:spreadsheet>{table}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{body}</office:document-content>")
    return path


def test_durations_in_an_open_document(tmp_path):
    cells = ['office:value-type="string" office:string-value="v"']
    cells += [
        f'office:value-type="time" office:time-value="{t}"' for t in ("PT12H00M00S", "PT9606H30M00S", "-PT06H00M00S")
    ]
    rows = "".join(f"<table:table-row><table:table-cell {cell}/></table:table-row>" for cell in cells)
    assert read_table(open_document(tmp_path / "a.ods", rows)).frame["v"].to_list() == hours(12, 9606.5, -6)


def test_a_cell_repeated_all_over_an_open_document_is_refused(tmp_path):
    cell = '<table:table-cell table:number-columns-repeated="90" office:value-type="float" office:value="1"/>'
    rows = f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>'
    with pytest.raises(offbeat.OffbeatError, match="stray cell"):
        read_table(open_document(tmp_path / "a.ods", rows))


@pytest.mark.parametrize(("learnt", "given"), [("hh:mm", "[h]:mm"), ("[h]:mm", "hh:mm")])
def test_hours_under_a_day_score_alike_as_times_and_as_durations(tmp_path, learnt, given):
    days = np.random.default_rng(0).uniform(0.3, 0.6, 200)
    normal = workbook(tmp_path / "normal.xlsx", {"v": (learnt, days)})
    model = offbeat.fit(normal, "gaussian")
    assert model.score(workbook(tmp_path / "new.xlsx", {"v": (given, days)})) == pytest.approx(model.score(normal))
