"""Heat maps against masks of the true defects."""

from collections import defaultdict
from os import PathLike
from pathlib import Path

import numpy as np

from offbeat.arrays import Bools
from offbeat.context import Progress
from offbeat.detection import Detection
from offbeat.errors import OffbeatError
from offbeat.io.pictures import pixels
from offbeat.io.read import read_table

DROPPED_BITS = 12  # of a single-precision number: heats are told apart to one part in 2,000


def _key(path: Path) -> tuple[str, ...]:
    return (*path.parent.parts, path.stem.removesuffix("_mask"))


def _mask_files(found: Detection, anomalous: Bools, folder: Path) -> dict[int, Path]:
    """For each anomaly, the mask with its name; of several, the one whose folders agree with its own furthest."""
    masks = read_table(folder).pictures
    if masks is None or "path" not in found.table.frame.columns:
        raise OffbeatError("Masks are matched with pictures by name, so both must be folders of picture files.")
    by_ending, result = defaultdict(list), dict[int, Path]()
    for path in masks:
        key = _key(path.relative_to(folder.expanduser()))
        for start in range(len(key)):
            by_ending[key[start:]].append(path)
    for row in np.flatnonzero(anomalous).tolist():
        key = _key(Path(name := found.table.name(row)))
        matches = next((by_ending[key[start:]] for start in range(len(key)) if key[start:] in by_ending), [])
        if taken := [other for other, path in result.items() if path in matches]:
            raise OffbeatError(f"{found.table.name(taken[0])} and {name} share the mask {matches[0]}. Is one missing?")
        if len(matches) != 1:
            raise OffbeatError(
                f"{folder} has {len(matches) or 'no'} mask(s) for {name}. Each anomalous picture needs one, with its "
                'own name or that and "_mask".'
            )
        result[row] = matches[0]
    return result


def pixel_auroc(found: Detection, anomalous: Bools, folder: str | PathLike[str], progress: Progress) -> float:
    """The chance that a defective pixel is hotter than a sound one, over the pixels of all readable pictures."""
    files, counts = _mask_files(found, anomalous, Path(folder)), np.zeros((2, 1 << 31 - DROPPED_BITS))
    for row, heat in enumerate(found.heat_maps()):
        progress("Comparing with the masks", row, len(anomalous))
        if heat is None:
            continue
        defect = _defect(files[row], heat.shape) if row in files else np.zeros(heat.shape, bool)
        levels = np.abs(heat).view(np.int32) >> DROPPED_BITS
        counts += [np.bincount(levels[among], minlength=counts.shape[1]) for among in (~defect, defect)]
    sound, defective = counts
    if not defective.any():
        raise OffbeatError(f"The masks in {folder} mark no pixel as a defect.")
    return float(defective @ (sound.cumsum() - sound / 2) / (sound.sum() * defective.sum()))


def _defect(path: Path, shape: tuple[int, ...]) -> Bools:
    """The pixels above half of white, or the ones in a mask of 0 and 1, at the picture's size."""
    try:
        mask = pixels(path)
    except OffbeatError as error:
        raise OffbeatError(f"Cannot read the mask {path}: {error}.") from None
    levels = mask[..., :3].max(axis=2) * (mask[..., 3] > 0 if mask.shape[2] == 4 else 1)
    if abs(levels.shape[0] * shape[1] / (levels.shape[1] * shape[0]) - 1) > 0.02:
        raise OffbeatError(f"The mask {path} does not have its picture's proportions, {shape[1]} x {shape[0]}.")
    down, across = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(levels.shape, shape, strict=True)
    )
    return np.asarray(levels[np.ix_(down, across)] > (127 if levels.max() > 1 else 0))
