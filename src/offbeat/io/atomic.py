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
from offbeat.io.urls import refuse_url

MOST_LINKS = 40  # symbolic links followed in a row, as Linux does


def check_target(target: Path, *inputs: Path) -> None:
    """Refuse, before any work is done, an output that is one of the inputs or cannot be made."""
    refuse_url(target)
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


def named_descriptor(path: Path) -> int | None:
    """Return the descriptor of this process that a name such as /dev/stdout or /dev/fd/3 stands for, if any."""
    descriptor_folders = {Path(folder).resolve() for folder in ("/dev/fd", "/proc/self/fd", "/proc/thread-self/fd")}
    for _ in range(MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() in descriptor_folders:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(target: Path) -> bool:
    """Whether `target` is a pipe, a device or an open descriptor: what is written there cannot be taken back."""
    return named_descriptor(target) is not None or (target.exists() and not target.is_file())


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """Open a file that takes `target`'s place, and its permissions, once the block has ended well.

    The file can also be read and rewound. A stream (see `is_stream`) is not replaced but written to.
    """
    check_target(target)
    try:
        with _opened_stream(target) if is_stream(target) else _draft_of(target.resolve()) as file:
            yield file
    except OSError as error:
        raise OffbeatError(f"Cannot write {target}: {error.strerror or error}.") from error


def _opened_stream(target: Path) -> BinaryIO:
    descriptor = named_descriptor(target)
    if descriptor is None:
        return target.open("wb")
    return os.fdopen(os.dup(descriptor), "wb")  # to open it by name would empty a file that is being appended to


def _nameless(folder: Path) -> BinaryIO | None:
    """Where the system has them, a file that leaves no trace even if the process is killed outright."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    return None


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    """The draft is closed before it is renamed or removed, as Windows does neither to an open file."""
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    nameless = _nameless(target.parent)
    try:
        with nameless or draft.open("x+b") as file:
            if target.exists():
                os.chmod(file.fileno() if nameless else draft, stat.S_IMODE(target.stat().st_mode))  # noqa: PTH101
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:
                os.link(f"/proc/self/fd/{file.fileno()}", draft, src_dir_fd=file.fileno())
        draft.replace(target)
    except BaseException:
        with suppress(OSError):  # the first error is the one to report
            draft.chmod(stat.S_IRUSR | stat.S_IWUSR)  # nor does Windows remove a read-only file
        with suppress(OSError):
            draft.unlink()
        raise
