"""A workbook's sheet as columns of Python values, or a refusal; whatever the file holds, never a crash."""

import importlib.util
import io
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offbeat.errors import OffbeatError, choices, listing
from offbeat.io.table import Table

# What a workbook may take: an allowance, and so many times the file's size. Sheets full of data take up to half of
# those multiples. More would let a small file take gigabytes; less would refuse real ones.
MEMORY_ALLOWANCE, MEMORY_MULTIPLE = 512 << 20, 150
UNPACKED_ALLOWANCE, UNPACKED_MULTIPLE = 128 << 20, 200


@dataclass(frozen=True)
class Sheet:
    """The rows and columns of a sheet that hold something. An error cell is its text, such as #DIV/0!."""

    name: str
    positions: list[int]  # of the rows, from 0
    columns: dict[int, list[Any]]  # by position, from 0


def load_sheet(data: bytes, table: Table) -> Sheet:
    """Load the sheet that the table's options name, or else the one with most rows."""
    wanted = table.options.get("sheet")
    most_memory = MEMORY_ALLOWANCE + MEMORY_MULTIPLE * len(data)
    most_unpacked = UNPACKED_ALLOWANCE + UNPACKED_MULTIPLE * len(data)
    told = _run_reader(data, wanted, most_memory, most_unpacked)

    if "unpacks too far" in told:
        raise OffbeatError(
            f"{table.source} unpacks to more than {most_unpacked >> 20:,} MB, the limit for a workbook of its size."
        )
    if "columns" not in told:
        raise _refusal(told, table.source, most_memory)
    if wanted is not None and wanted not in told["names"]:
        raise OffbeatError(f'{table.source} has no sheet "{wanted}". {choices(wanted, told["names"])}')
    if not told["columns"]:
        raise OffbeatError(f"{table.source} is empty.")
    name = told["chosen"]
    if others := [other for other in told["used"] if other != name]:
        table.notices.append(f'Read the sheet "{name}" of {table.source}, not {listing(others)}; --sheet chooses.')
    return Sheet(name, told["positions"], told["columns"])


def _run_reader(*arguments: Any) -> dict[str, Any]:
    """Run `sheet_process`, and return what it told before it ended."""
    library = importlib.util.find_spec("python_calamine")
    if library is None or library.origin is None:
        raise ModuleNotFoundError("No module named 'python_calamine'", name="python_calamine")
    environment = os.environ | {"PYTHONPATH": str(Path(library.origin).parent.parent)}
    program = Path(__file__).with_name("sheet_process.py")
    command = [sys.executable, "-S", "-P", str(program)]  # it imports from no other folder
    done = subprocess.run(command, input=pickle.dumps(arguments), capture_output=True, env=environment, check=False)
    told, output = {}, io.BytesIO(done.stdout)
    with suppress(EOFError, pickle.UnpicklingError):  # its end, which an abort may have cut short
        while True:
            key, value = pickle.load(output)
            told[key] = value
    return told


def _refusal(told: dict[str, Any], source: str, most_memory: int) -> OffbeatError:
    subject = f'The sheet "{told["loading"]}" of {source}' if "loading" in told else source
    other_sheet = " --sheet reads just one sheet." if len(told.get("names", ())) > 1 else ""
    if "error" in told:
        return OffbeatError(
            f"{subject} cannot be read as a workbook ({told['error']}). Is it damaged or protected, or has it a stray "
            f"cell far from the table?{other_sheet}"
        )
    return OffbeatError(
        f"{subject} needs more than {most_memory >> 20:,} MB of memory, the limit for a workbook of its size, or more "
        f"than there is. Delete any stray cell far from the table, or save the table as CSV.{other_sheet}"
    )
