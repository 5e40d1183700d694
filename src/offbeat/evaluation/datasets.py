"""MNIST and Fashion-MNIST, from a folder or from their publishers."""

import hashlib
import http.client
import os
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from offbeat.context import Progress
from offbeat.errors import OffbeatError, choices
from offbeat.io.atomic import replacing
from offbeat.io.files import read_bytes, unpacked
from offbeat.io.idx import read_idx

FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
URLS = {
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist",
    "fashion-mnist": "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
}
CHECKSUMS = {  # SHA-256 of `FILES`, uncompressed
    "mnist": (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
    "fashion-mnist": (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
}


@dataclass(frozen=True)
class Dataset:
    """Pictures and their classes."""

    train: NDArray[Any]
    train_classes: NDArray[Any]
    test: NDArray[Any]
    test_classes: NDArray[Any]
    checksums: tuple[str, ...]


def cache_folder(name: str) -> Path:
    """A folder for downloads and unfinished runs, made if need be."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "offbeat" / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OffbeatError(f"Cannot make {folder}: {error.strerror}. Set XDG_CACHE_HOME to another place.") from error
    return folder


def load(name: str, folder: Path | None, url: str | None, progress: Progress) -> Dataset:
    """Read the four IDX files from `folder`, or else from the cache, downloading those that it lacks."""
    if name not in URLS:
        raise OffbeatError(f'There is no data set "{name}". {choices(name, URLS)}')
    contents = []
    for done, (file, checksum) in enumerate(zip(FILES, CHECKSUMS[name], strict=True)):
        progress("Getting the data", done, len(FILES))
        if folder is None:
            address = f"{(url or URLS[name]).rstrip('/')}/{file}.gz"
            contents.append(_cached(cache_folder(name) / file, address, checksum))
        else:
            contents.append(_local(folder, file))
    x, y, test_x, test_y = map(read_idx, contents, FILES)
    if x.ndim != 3 or x.shape[1:] != test_x.shape[1:] or y.shape != x.shape[:1] or test_y.shape != test_x.shape[:1]:
        raise OffbeatError(f"The pictures and labels in {folder} do not match in number or size.")
    return Dataset(x, y, test_x, test_y, tuple(map(_checksum, contents)))


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _local(folder: Path, file: str) -> bytes:
    for name in (file, f"{file}.gz", file.replace("-idx", ".idx")):  # some unpackers give the last
        if (path := folder / name).is_file():
            return read_bytes(path, path)
    raise OffbeatError(f"{folder} has no file {file} or {file}.gz.")


def _cached(path: Path, url: str, checksum: str) -> bytes:
    if path.is_file() and _checksum(data := read_bytes(path, path)) == checksum:
        return data
    advice = "Give a folder of the four IDX files with --data, or a mirror with --url."
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            packed = response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise OffbeatError(f"Cannot download {url}: {error}. {advice}") from error
    if _checksum(data := unpacked(packed, url)) != checksum:
        raise OffbeatError(f"{url} is not the original file: its checksum differs. {advice}")
    with replacing(path) as file:
        file.write(data)
    return data
