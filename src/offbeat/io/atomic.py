"""Files that appear whole or not at all, and never in place of an input."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from offbeat.errors import OffbeatError
from offbeat.io.pictures import is_picture
from offbeat.io.sources import PARQUET, expand


def check_target(target: Path, *inputs: Path) -> None:
    """Refuse, before any work is done, an output that is one of the inputs or cannot be made."""
    if target.is_dir():
        raise OffbeatError(f"Cannot write {target}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise OffbeatError(f"Cannot write {target}: the folder {target.parent} does not exist.")
    for source in inputs:
        if _would_join(target.resolve(), source):
            raise OffbeatError(f"{target} would be among the input files, {source}. Choose another output name.")
    for source in (file for name in inputs for file in expand(name)) if target.is_file() else ():
        if str(source) == "-" or source.exists():
            status = os.fstat(0) if str(source) == "-" else source.stat()
            if os.path.samestat(target.stat(), status):
                raise OffbeatError(f"{target} is an input and would be replaced. Choose another output name.")


def _would_join(target: Path, source: Path) -> bool:
    """Whether reading `source`, a folder or a glob, would later take in `target` too."""
    if source.is_dir():
        alike = is_picture(target) if expand(source) == [source] else target.suffix.lower() in PARQUET
        return alike and target.is_relative_to(source.resolve())
    return not source.exists() and target != source.resolve() and target.match(str(source.resolve()))


def _nameless(folder: Path) -> BinaryIO | None:
    """Where the system has them, a file that leaves no trace even if the process is killed outright."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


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
        nameless = _nameless(real.parent)
        with nameless or draft.open("xb") as file:
            try:
                if real.exists():
                    os.chmod(file.fileno() if nameless else draft, stat.S_IMODE(real.stat().st_mode))  # noqa: PTH101
                yield file
                file.flush()
                os.fsync(file.fileno())
                if nameless:
                    os.link(f"/proc/self/fd/{file.fileno()}", draft, src_dir_fd=file.fileno())
                file.close()
                draft.replace(real)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise OffbeatError(f"Cannot write {target}: {error.strerror or error}.") from error
