"""The model file: one zip of `manifest.json` and `arrays.safetensors`. Loading runs no code.

Any dataclass marked `@stored` is saved field by field, so fitted parts need no saving code of their
own. Tags and field names are the format: changing one needs a step in `migrations`. Each record is checked
against its annotations and by its own method `validate`, on loading and before saving.
"""

import dataclasses
import hashlib
import io
import json
import lzma
import math
import zipfile
import zlib
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from offbeat import __version__, migrations
from offbeat.errors import ModelFileError, OffbeatError
from offbeat.io.atomic import replacing
from offbeat.io.suffixes import check_model_name
from offbeat.validation import InconsistentError, validate

FORMAT = "offbeat-model"
VERSION = len(migrations.STEPS) + 1
MOST_BYTES, MOST_TEXT = 4 << 30, 256 << 20  # unpacked: the whole, and the manifest


T = TypeVar("T")
_classes: dict[str, Any] = {}
_tags: dict[type, str] = {}


def stored(tag: str) -> Callable[[type[T]], type[T]]:
    """Allow a dataclass in model files, under a name that outlives moves and renames."""

    def register(cls: type[T]) -> type[T]:
        _classes[tag], _tags[cls] = cls, tag
        return cls

    return register


def _pack(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        arrays[path] = np.ascontiguousarray(value)
        return {"array": path}
    if isinstance(value, list):
        return [_pack(item, f"{path}.{i}", arrays) for i, item in enumerate(value)]
    if isinstance(value, dict):
        return {"mapping": {key: _pack(item, f"{path}.{key}", arrays) for key, item in value.items()}}
    if type(value) not in _tags:
        raise OffbeatError(
            f"This model cannot be saved: it holds a {getattr(value, 'name', type(value).__name__)}, which is not part "
            "of Offbeat. Saving that would take a pickle, which runs code when it is opened. For a classifier, save "
            'its logits and fit the detector "logits" on them.'
        )
    fields = {f.name: _pack(getattr(value, f.name), f"{path}.{f.name}", arrays) for f in dataclasses.fields(value)}
    return {"type": _tags[type(value)], "fields": fields}


def _unpack(node: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_unpack(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "float" in node:
        return float(node["float"])
    if "mapping" in node:
        return {key: _unpack(item, arrays) for key, item in dict(node["mapping"]).items()}
    if "array" in node:
        return arrays.pop(node["array"])  # once, or a small file could stand for a huge model
    if node["type"] not in _classes:
        raise ModelFileError(f"holds a {node['type']!r}, which this version does not know. Upgrade Offbeat.")
    value = object.__new__(_classes[node["type"]])
    for field in dataclasses.fields(value):
        saved = field.name in node["fields"]
        object.__setattr__(value, field.name, _unpack(node["fields"][field.name], arrays) if saved else _default(field))
    if unknown := node["fields"].keys() - {field.name for field in dataclasses.fields(value)}:
        raise ModelFileError(f"has a field {min(unknown)!r}, which this version does not know. Upgrade Offbeat.")
    try:
        validate(value)
    except (InconsistentError, OffbeatError) as error:
        where = f"in {node['type']!r}: {str(error).rstrip('.')}"
        raise ModelFileError(f"is damaged: its parts do not fit together ({where}). Fit a new model.") from error
    return value


def _default(field: dataclasses.Field[Any]) -> Any:
    """Return the value of a field that was added after the file was saved."""
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if field.default is dataclasses.MISSING:
        raise KeyError(field.name)
    return field.default


def _checksum(model: Any, arrays: bytes) -> str:
    digest = hashlib.sha256(json.dumps(model, sort_keys=True, separators=(",", ":")).encode())
    digest.update(arrays)
    return digest.hexdigest()


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than its declared size is unpacked."""
    with archive.open(name) as file:
        return file.read(archive.getinfo(name).file_size)


def save(value: object, path: str | PathLike[str]) -> None:
    """Write `value` whole, or leave `path` as it was. What `load` would refuse is refused here."""
    check_model_name(Path(path))
    content = to_bytes(value)
    try:
        from_bytes(content, type(value))
    except ModelFileError as error:
        raise OffbeatError(f"Did not write {path}, as it could not be opened again. {error}") from error
    with replacing(Path(path)) as file:
        file.write(content)


def to_bytes(value: object) -> bytes:
    """The content of a file. The same value always gives the same bytes."""
    arrays: dict[str, Any] = {}
    model = _pack(value, "model", arrays)
    packed = safetensors.numpy.save(arrays)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "sha256": _checksum(model, packed),
        "model": model,
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("manifest.json"), json.dumps(manifest), zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo("arrays.safetensors"), packed)
    return file.getvalue()


def _read(opened: Callable[[], IO[bytes]]) -> Any:
    with opened() as file:
        if file.read(2) != b"PK":
            raise ModelFileError("is not an Offbeat model. Make one with `offbeat fit`.")
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise ModelFileError(f"unpacks to more than {MOST_BYTES >> 30} GB, the limit for a model.")
            if any(member.file_size > MOST_TEXT for member in archive.infolist() if member.filename == "manifest.json"):
                raise ModelFileError(f"has a manifest of more than {MOST_TEXT >> 20} MB, the limit.")
            named = "manifest.json" in archive.namelist()
            manifest = json.loads(_member(archive, "manifest.json")) if named else None
            if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
                raise ModelFileError("is a zip file, but not an Offbeat model. Make one with `offbeat fit`.")
            if manifest["version"] > VERSION:
                raise ModelFileError(
                    f"has format {manifest['version']}, from a newer Offbeat ({manifest.get('written_by')}); "
                    f"this one reads up to format {VERSION}. Upgrade Offbeat."
                )
            if (
                manifest["version"] < 1
                or _checksum(manifest["model"], packed := _member(archive, "arrays.safetensors")) != manifest["sha256"]
            ):
                raise ValueError("the checksum differs")
            arrays = safetensors.numpy.load(packed)
            migrations.migrate(manifest["model"], arrays, manifest["version"])
            return _unpack(manifest["model"], arrays)


def load(path: str | PathLike[str], expected: type[T]) -> T:
    """Read what `save` wrote. Checksums catch damage, and edits."""
    return _load(lambda: Path(path).open("rb"), path, expected)


def from_bytes(content: bytes, expected: type[T]) -> T:
    """Read what `to_bytes` gave."""
    return _load(lambda: io.BytesIO(content), "The model", expected)


def _load(opened: Callable[[], IO[bytes]], path: object, expected: type[T]) -> T:
    damaged = f"{path} is damaged or cut short. Copy it again, or fit a new model."
    try:
        value = _read(opened)
    except ModelFileError as error:
        raise ModelFileError(f"{path} {error}") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}.") from error
    except (
        zipfile.BadZipFile, zlib.error, lzma.LZMAError, safetensors.SafetensorError,
        ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError,
    ) as error:  # fmt: skip
        raise ModelFileError(damaged) from error
    if not isinstance(value, expected):
        raise ModelFileError(damaged)
    return value
