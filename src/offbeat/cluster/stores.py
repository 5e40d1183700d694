"""File systems and object stores, by way of fsspec."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from offbeat.errors import OffbeatError
from offbeat.io.urls import is_url


@contextmanager
def store_errors(attempt: str) -> Iterator[None]:
    """Turn a failure into "Cannot {attempt}: why". The stores' clients have no common class of errors."""
    try:
        yield
    except (OffbeatError, MemoryError):
        raise
    except Exception as error:
        why = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, FileNotFoundError):  # fsspec gives only the path
            why = "No such file or directory"
        raise OffbeatError(f"Cannot {attempt}: {why.rstrip('.')}.") from error


def located(url: str) -> tuple[Any, str]:
    """Return the file system of a URL, and the path in it."""
    with store_errors(f"reach {url}"):
        files, path = fsspec.url_to_fs(url)
    if is_local(files) and is_url(url) and not url.startswith(files.protocol):
        raise OffbeatError(f"{url} looks like a URL that lacks a slash. Write it like s3://bucket/folder, as a string.")
    if not path and not is_local(files):
        raise OffbeatError(f"{url} names no bucket or folder.")
    return files, path.rstrip("/")


def is_local(files: Any) -> bool:
    """Whether the file system is this computer's own."""
    return isinstance(files, LocalFileSystem)


def full_name(files: Any, path: str) -> str:
    """Return what messages call a file: its path, or its URL if it is elsewhere."""
    return path if is_local(files) else str(files.unstrip_protocol(path))


def bucket_of(files: Any, path: str) -> str:
    """Return the bucket of a path in an object store, and "" for any other path. Those start at a root or a scheme."""
    return "" if is_local(files) or is_url(path) else path.partition("/")[0]


def check_bucket(files: Any, path: str) -> None:
    """Refuse a path in a bucket that does not exist. A store reports that just as it does an unused prefix."""
    bucket = bucket_of(files, path)
    if not bucket or files.exists(bucket):
        return
    try:  # `exists` also says no if the credentials are for only a part of the bucket, or if the store is down
        with suppress(PermissionError):
            files.info(bucket)
    except FileNotFoundError:
        name = full_name(files, path)
        raise OffbeatError(f'There is no bucket "{bucket}" for {name}. Check its name, or create it first.') from None


def names_in_folder(files: Any, folder: str) -> set[str]:
    """Return the names in a folder; none if it is yet to be made."""
    files.invalidate_cache()
    try:
        entries = files.ls(folder, detail=True)
    except FileNotFoundError:
        entries = []
    if not entries:
        check_bucket(files, folder)
    if any(entry["name"] == folder and entry["type"] == "file" for entry in entries):
        raise NotADirectoryError("It is a file")
    paths = {entry["name"].rstrip("/") for entry in entries} - {folder}  # a store may list the folder's own marker
    return {path.rpartition("/")[2] for path in paths}


def make_folder(files: Any, folder: str) -> None:
    """Make a folder and those above it. An object store needs none, and would create the bucket."""
    if not bucket_of(files, folder):
        files.makedirs(folder, exist_ok=True)


def upload(source: Path, files: Any, target: str, draft: str) -> None:
    """Copy a file to `target`, whole or not at all: in an object store directly, and elsewhere by way of `draft`."""
    if bucket_of(files, target):
        files.put_file(str(source), target)
    else:
        files.put_file(str(source), draft)
        files.mv(draft, target)
