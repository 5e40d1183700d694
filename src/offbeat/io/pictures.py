"""Finding pictures in folders, files and memory. Nothing is decoded until its pixels are asked for."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offbeat.errors import OffbeatError, listing
from offbeat.io.table import Table

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp")
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
OTHER_SUFFIXES = (".gif", ".heic", ".heif", ".avif", ".pgm", ".ppm", ".svg", ".dcm", ".dng")
CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")  # and hidden files
MOST_CHANNELS, MOST_PIXELS = 16, 100_000_000


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files in and below `folder` by name, through links but not in circles."""
    if (real := folder.resolve()) not in above:
        for path in sorted(folder.iterdir()):
            if not path.name.startswith(".") and path.name.lower() not in CLUTTER:
                yield from _walk(path, (*above, real)) if path.is_dir() else [path]


def is_picture(item: object) -> bool:
    """Whether it is the path of a picture, by its suffix, or a Pillow image."""
    if isinstance(item, str | os.PathLike):
        return os.fspath(item).lower().endswith(SUFFIXES)
    return "PIL.Image" in sys.modules and isinstance(item, sys.modules["PIL.Image"].Image)


def _text(path: object) -> str:
    return str(path).encode(errors="replace").decode()


def _pictures_in(folder: Path) -> tuple[list[Path], list[str]]:
    """The pictures in and below a folder, and the names of its other files."""
    try:
        files = list(_walk(folder))
    except OSError as error:
        raise OffbeatError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return [path for path in files if is_picture(path)], [path.name for path in files if not is_picture(path)]


def read_paths(given: Sequence[Path], table: Table, *, lone: bool) -> None:
    """Fill `table` with a row for each picture file, and for each picture in the folders among `given`.

    Its `folder` is the top sub-folder that it is in, or else the folder that holds it. That is left empty if it is
    the `lone` one that was named.
    """
    paths, folders, others, bare = list[Path](), list[str](), list[str](), list[str]()
    has_folders = any(item.is_dir() for item in given)
    for item in given:
        if not item.exists():
            raise OffbeatError(f"Cannot read {item}: No such file or directory.")
        if has_folders and not item.is_dir() and not is_picture(item):  # as if their parent had been named
            others.append(item.name)
            continue
        if not item.is_dir():
            paths.append(item)
            folders.append(item.parent.name)
            continue
        pictures, passed_over = _pictures_in(item)
        own_name = "" if lone else _absolute(item).name
        for picture in pictures:
            below = picture.parts[len(item.parts) : -1]
            folders.append(below[0] if below else own_name)
        paths += pictures
        others += passed_over
        bare += [] if pictures else [str(item)]
    if not paths:
        advice = f" For a table, give the file itself; the folder has {listing(others, 3)}." if others else ""
        where = table.source if lone else listing(bare, 3)
        raise OffbeatError(f"There are no PNG, JPEG, TIFF, BMP or WebP pictures in {where}.{advice}")
    if bare:
        table.notices.append(f"There are no pictures in the folder(s) {listing(bare, 3)}.")
    if others:
        table.notices.append(
            f"Passed over {len(others):,} file(s) that are not PNG, JPEG, TIFF, BMP or WebP: {listing(others, 3)}."
        )
    if has_folders and not lone:
        with suppress(ValueError):  # paths on different drives, or both absolute and relative, stay whole
            table.root = os.path.commonpath([item.parent for item in given]) or os.curdir
    table.pictures = np.fromiter(paths, object)
    table.frame = pl.DataFrame({"path": map(_text, paths), "folder": map(_text, folders)})


def _absolute(path: Path) -> Path:
    """With a name of its own, which "." and ".." lack."""
    return path.resolve() if path.name in ("", "..") else path


def are_pictures(data: Any) -> bool:
    """Whether an object in memory is for `read_pictures`."""
    if isinstance(data, list | tuple) and data:
        first = data[0]
        nested = isinstance(first, list | tuple) and len(first) > 0 and isinstance(first[0], list | tuple)
        return is_picture(first) or getattr(first, "ndim", 0) > 1 or nested
    if len(getattr(data, "shape", ())) == 1 and hasattr(data, "__len__") and len(data):  # a column of paths
        return all(map(is_picture, data))
    return is_picture(data) or getattr(data, "ndim", 0) > 2


def read_pictures(data: Any, table: Table) -> None:
    """Fill `table` from an array of pictures, one path or Pillow image, or a list of those or of arrays."""
    items = [data] if is_picture(data) else list(data) if len(getattr(data, "shape", ())) == 1 else data
    if not isinstance(items, list | tuple):
        table.pictures = _checked(items, table.source)
    elif all(isinstance(item, str | os.PathLike) for item in items):
        read_paths([Path(item).expanduser() for item in items], table, lone=False)
        return
    else:
        table.pictures = np.fromiter((x if is_picture(x) else _checked([x], table.source)[0] for x in items), object)
    table.frame = pl.DataFrame({"picture": np.arange(len(table.pictures)) + 1})


def _checked(data: Any, source: str) -> NDArray[Any]:
    """An array of shape (n, height, width, channels)."""
    wanted = "Pictures have the shape (n, height, width) or (n, height, width, channels)"
    try:
        array = np.asarray(data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise OffbeatError(f"Cannot read {source} as pictures: {error}") from error
    shape = array.shape
    if array.dtype.kind not in "biuf":
        raise OffbeatError(f"{source} has the shape of pictures, {shape}, but holds {array.dtype}, not real numbers.")
    if array.ndim == 4 and shape[1] in (1, 3, 4) and min(shape[2:]) > 4:  # channels first, as PyTorch has them
        return np.moveaxis(array, 1, -1)
    if array.ndim == 3 and shape[2] in (1, 3, 4) and shape[1] > 4:
        raise OffbeatError(f"{source} has shape {shape}, like one picture with channels. {wanted}: give x[None].")
    if array.ndim not in (3, 4) or 0 in shape[1:] or (array.ndim == 4 and shape[3] > MOST_CHANNELS):
        raise OffbeatError(f"{source} has shape {shape}. {wanted}, with at most {MOST_CHANNELS} channels.")
    return array[..., None] if array.ndim == 3 else array


def pixels(item: Any, least_side: int = 0) -> NDArray[Any]:
    """One of `Table.pictures`, upright, as (height, width, channels); a fourth channel is opacity.

    With `least_side`, it may come at a fraction of its size, but with that many pixels each way. Raises `OffbeatError`.
    """
    if isinstance(item, np.ndarray):
        return item
    from PIL import Image, UnidentifiedImageError

    try:
        if isinstance(item, Image.Image):
            return _upright(item, least_side)
        with Image.open(item, formats=FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if least_side:
                image.draft(None, (least_side, least_side))
            return _upright(image, least_side)
    except Image.DecompressionBombError:
        raise OffbeatError(f"it has more than {MOST_PIXELS // 10**6} million pixels, the limit") from None
    except UnidentifiedImageError:
        raise OffbeatError("damaged, or not a picture") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise OffbeatError(str(getattr(error, "strerror", None) or error).rstrip(".")) from error


def _upright(image: Any, least_side: int) -> NDArray[Any]:
    from PIL import ImageOps

    image.load()
    with suppress(Exception):  # damaged EXIF data leaves the pixels as they are
        if image.getexif().get(0x112, 1) != 1:
            image = ImageOps.exif_transpose(image)
    if not image.mode.startswith(("I", "F")):  # more than 8 bits of grey stay as they are
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
        image = image.convert("LA") if image.mode == "La" else image  # the only mode that it converts to
        image = image if image.mode == mode else image.convert(mode)
        if least_side and (factor := min(image.size) // least_side) > 1:
            return _reduced(image, factor)
    return np.atleast_3d(np.asarray(image))


def _reduced(image: Any, factor: int) -> NDArray[Any]:
    """The pixels at a fraction of their size. Opacity is all 0, which marks mere padding, only if it was so before."""
    if image.mode != "RGBA":
        return np.atleast_3d(np.asarray(image.reduce(factor)))
    if image.getchannel("A").getbbox() is None:  # Pillow weights colours by their opacity, which would leave black
        return np.asarray(image.convert("RGB").reduce(factor))
    small = np.array(image.reduce(factor))
    if not small[..., 3].any():  # a few faint pixels were rounded away
        small[0, 0] = 128, 128, 128, 1
    return small
