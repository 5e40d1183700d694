"""The scale of pixels that a pretrained network expects, read from its image processor's file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from offbeat.errors import OffbeatError
from offbeat.storage import stored
from offbeat.validation import require

IMAGE_PROCESSOR = "preprocessor_config.json"
PROCESSOR = "processor_config.json"  # of a model that also reads text; it may hold the image processor's settings
LIMIT = 1e6  # of a mean, a deviation and its inverse, so that normalised pixels stay far from overflow


@stored("normalisation")
@dataclass(frozen=True)
class Normalisation:
    """The network gets (pixel - mean) / deviation in red, green and blue, for pixels from 0 to 1."""

    mean: list[float]
    deviation: list[float]

    def validate(self) -> None:
        require(np.shape(self.mean) == np.shape(self.deviation) == (3,), "a value for each colour")
        require(all(abs(mean) < LIMIT for mean in self.mean), "a mean out of range")
        require(all(1 / LIMIT < deviation < LIMIT for deviation in self.deviation), "a deviation out of range")


IMAGENET = Normalisation([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def read_normalisation(folder: Path, *, format_1: bool = False) -> Normalisation:
    """Return what the folder's image processor does to pixel values; ImageNet's values stand in for what it omits.

    A model of `format_1` was fitted on `image_mean` and `image_std` alone, whatever the flags say.
    """
    try:
        settings = _read_settings(folder / IMAGE_PROCESSOR)
        if format_1:
            settings = {key: settings[key] for key in ("image_mean", "image_std") if key in settings}
        else:
            settings = _read_settings(folder / PROCESSOR).get("image_processor", settings)
        with np.errstate(all="ignore"):
            normalisation = _combined(settings)
        normalisation.validate()
    except (AttributeError, OSError, TypeError, ValueError) as error:
        raise OffbeatError(
            f"The image processor's settings in {folder} cannot be used ({error}). {IMAGE_PROCESSOR} must be a JSON "
            "object whose image_mean and image_std hold one number or three."
        ) from error
    return normalisation


def _read_settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _combined(settings: dict[str, Any]) -> Normalisation:
    """Fold the processor's steps, which start from pixels of 0 to 255, into one mean and deviation."""
    mean, deviation = np.zeros(3), np.ones(3)
    if settings.get("do_normalize", True):
        mean = mean + settings.get("image_mean", IMAGENET.mean)
        deviation = deviation * settings.get("image_std", IMAGENET.deviation)
    if settings.get("include_top"):  # EfficientNet divides twice
        deviation = deviation * settings.get("image_std", IMAGENET.deviation)

    if settings.get("do_rescale", True):
        white = 255 * settings.get("rescale_factor", 1 / 255)
        mean = mean + bool(settings.get("rescale_offset"))
    else:
        # A deviation below 1 shows that the processor was meant for pixels that are already scaled.
        white = 1 if deviation.max() < 1 else 255
    return Normalisation((mean / white).tolist(), (deviation / white).tolist())
