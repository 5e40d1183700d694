"""Heat maps drawn over their pictures."""

from collections import Counter
from contextlib import suppress
from os import PathLike
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, PngImagePlugin

from offbeat.arrays import Floats, Singles
from offbeat.context import Progress, silent
from offbeat.detection import Detection
from offbeat.encoders.pictures import Decoded
from offbeat.errors import OffbeatError
from offbeat.io.atomic import replacing
from offbeat.io.pictures import pixels
from offbeat.kernels.resample import enlarged
from offbeat.regions import RegionExplainer

LEAST_SIDE = 1024  # a larger picture's file may be shrunk down to this


def image(x: Singles | Floats) -> Image.Image:
    """From values of 0 to 1. Of other channels than red, green and blue, it shows the mean."""
    return Image.fromarray((np.clip(x if x.shape[2] == 3 else x.mean(axis=2), 0, 1) * 255).round().astype(np.uint8))


def toned(found: Detection, row: int, least_side: int) -> Singles:
    """A picture in its own proportions, from 0 to 1."""
    assert isinstance(found.explainer, RegionExplainer)
    assert found.table.pictures is not None
    schema = found.explainer.schema.for_display(*pixels(found.table.pictures[row], least_side).shape[:2])
    low, span = found.explainer.tones()
    return np.asarray((schema.pictures(Decoded(found.table, schema)[[row]])[0] - low) / span)


def overlay(found: Detection, picture: Singles, heat: Singles) -> Floats:
    """The picture in grey, and in colour where it is odder than a normal picture's oddest part usually is."""
    assert isinstance(found.explainer, RegionExplainer)
    low, high = np.array([0.15, 0.6]) * found.explainer.tones()[1]
    if "map" in found.details:  # which is on the scale of the scores
        usual = found.scores if found.normal_scores is None else found.normal_scores
        low, top = np.quantile(usual, [0.25, 0.95])
        high = top + max(2 * (top - low), 0.5 * top, 1e-9)
    level = np.clip((enlarged(heat, *picture.shape[:2]) - low) / (high - low), 0, 1)
    opacity = np.minimum(2.5 * level, 0.45)[..., None]
    grey = np.clip(picture.mean(axis=2, keepdims=True), 0, 1)
    return np.asarray(grey * (1 - opacity) + matplotlib.colormaps["autumn_r"](level)[..., :3] * opacity)


def check_folder(folder: Path, *inputs: Path) -> None:
    """Refuse a folder for maps in which they could replace, or later pass for, input pictures."""
    for source in inputs:
        inside, around = (
            folder.resolve().is_relative_to(source.resolve()),
            source.resolve().is_relative_to(folder.resolve()),
        )
        if inside or around:
            raise OffbeatError(f"The maps in {folder} would be among the input pictures. Choose a folder of their own.")


def _is_map(path: Path) -> bool:
    with suppress(OSError, Image.DecompressionBombError), Image.open(path) as old:
        return old.info.get("Software") == "Offbeat"
    return False


def save_maps(found: Detection, folder: str | PathLike[str], progress: Progress = silent) -> list[Path]:
    """Write each readable picture with its heat map over it as a PNG file, under the picture's own name."""
    heats, folder, items = found.coarse_maps(), Path(folder), found.table.pictures
    assert items is not None
    (mark := PngImagePlugin.PngInfo()).add_text("Software", "Offbeat")
    check_folder(
        folder, *{item for item in items if isinstance(item, Path)}, *filter(Path.is_dir, [Path(found.table.source)])
    )
    names = [Path(found.table.name(row)) for row in range(len(items))]
    in_folders = found.table.root is not None or Path(found.table.source).is_dir()
    names = [Path(name.name) if name.is_absolute() or ".." in name.parts or not in_folders else name for name in names]
    counts, written = Counter(str(name.with_suffix("")).lower() for name in names), []
    for row, (name, heat) in enumerate(zip(names, heats, strict=True)):
        progress("Writing maps", row, len(names))
        if row in found.cells.problems:
            continue
        shared = counts[str(name.with_suffix("")).lower()] > 1
        path = folder / name.with_name(f"{name.stem}{f'-{row + 1}' * shared}.png")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OffbeatError(f"Cannot make {path.parent}: {error.strerror}.") from error
        if path.exists() and not _is_map(path):
            raise OffbeatError(f"{path} is not a heat map, and would be replaced. Choose a folder of their own.")
        with replacing(path) as file:
            image(overlay(found, toned(found, row, LEAST_SIDE), heat)).save(file, "PNG", compress_level=1, pnginfo=mark)
        written.append(path)
    return written
