"""A program that takes one sheet's cells out of a workbook, under a cap on its memory.

Calamine keeps a sheet as a full rectangle, and aborts the process if that does not fit. A file of a few kilobytes can
ask for any amount: with a far cell, a repeated row or a much used long text. So it runs apart from the caller.

It is started by path and imports nothing of Offbeat, to start at once. Standard input has a pickle of `main`'s
arguments. Standard output gets pickled pairs of a key and a value as the work goes on, so the last say how far it came.
"""

import io
import pickle
import sys
import zipfile
from contextlib import suppress
from typing import Any


def _tell(key: str, value: Any) -> None:
    pickle.dump((key, value), sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _cap_memory(most_bytes: int) -> None:
    with suppress(ImportError, ValueError, OSError):  # the system has no such caps
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        current, _ = resource.getrlimit(resource.RLIMIT_AS)
        if current == resource.RLIM_INFINITY or current > most_bytes:
            resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))


def _unpacks_within(data: bytes, most_bytes: int) -> bool:
    if not data.startswith(b"PK"):
        return True
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > most_bytes:
            return False
        if broken := archive.testzip():  # which also finds a member that is longer than it says
            raise zipfile.BadZipFile(f"{broken} fails its checksum")
    return True


def _filled_rows(sheet: Any) -> dict[int, list[Any]]:
    """Return the rows that hold something, by their position in the sheet."""
    rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    return {position: row for position, row in enumerate(rows) if row.count(None) < len(row)}


def main(data: bytes, wanted: str | None, most_memory: int, most_unpacked: int) -> None:
    """Tell the cells of the sheet `wanted`, or else of the one with most rows that hold something."""
    from python_calamine import CalamineWorkbook, CellError

    _cap_memory(most_memory)
    if not _unpacks_within(data, most_unpacked):
        _tell("unpacks too far", True)
        return
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    _tell("names", book.sheet_names)
    chosen, used, first_column = wanted, [], 0
    rows: dict[int, list[Any]] = {}
    for name in book.sheet_names:
        if wanted not in (None, name):
            continue
        _tell("loading", name)
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.start is None:
            continue
        used.append(name)
        if sheet.height > len(rows) and len(own := _filled_rows(sheet)) > len(rows):
            chosen, rows, first_column = name, own, sheet.start[1]
        del sheet
    _tell("chosen", chosen)
    _tell("used", used)
    _tell("positions", list(rows))

    columns = {}
    for position, cells in enumerate(zip(*rows.values(), strict=True), first_column):
        kinds = set(map(type, cells))
        if CellError in kinds:
            columns[position] = [cell.value if isinstance(cell, CellError) else cell for cell in cells]
        elif kinds != {type(None)}:
            columns[position] = list(cells)
    _tell("columns", columns)


if __name__ == "__main__":
    try:
        main(*pickle.load(sys.stdin.buffer))
    except MemoryError:
        sys.exit(1)  # to the caller, the same as the library's abort
    except BaseException as error:  # a panic of the library is no Exception
        _tell("error", str(error) or type(error).__name__)
