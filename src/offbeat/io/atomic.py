"""Files that appear whole or not at all, and never in place of an input."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from offbeat.errors import OffbeatError
from offbeat.io.pictures import is_picture


def check_target(target: Path, *inputs: Path) -> None:
    """Refuse, before any work is done, an output that is one of the inputs or cannot be made."""
    if target.is_dir():
        raise OffbeatError(f"Cannot write {target}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise OffbeatError(f"Cannot write {target}: the folder {target.parent} does not exist.")
    for source in inputs:
        if source.is_dir() and is_picture(target) and target.parent.resolve().is_relative_to(source.resolve()):
            raise OffbeatError(f"{target} would be among the input pictures. Choose another output name.")
        if target.is_file() and (str(source) == "-" or source.exists()):
            status = os.fstat(0) if str(source) == "-" else source.stat()
            if os.path.samestat(target.stat(), status):
                raise OffbeatError(f"{target} is an input and would be replaced. Choose another output name.")


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """A file that takes `target`'s place, and its permissions, once the block has ended well."""
    check_target(target)
    real = target.resolve()
    draft = real.with_name(f".{real.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        if target.exists() and not target.is_file():  # a pipe or device is written to, not replaced
            with target.open("wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            try:
                if real.exists():
                    draft.chmod(stat.S_IMODE(real.stat().st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
                file.close()
                draft.replace(real)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise OffbeatError(f"Cannot write {target}: {error.strerror or error}.") from error
