"""Checks that the parts of a model belong together. Each part has checked its own fields before."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from offbeat.attribution import Examples
from offbeat.breaches import Limits, OutputLimits, PixelLimits
from offbeat.detectors.base import Detector, Reconstructs
from offbeat.detectors.mapping import PartByPart
from offbeat.encoders.features import Features
from offbeat.encoders.outputs import OutputSchema, Unchanged
from offbeat.encoders.pictures import PictureSchema, Pixels
from offbeat.encoders.schema import Schema
from offbeat.encoders.series import SeriesSchema
from offbeat.encoders.windows import Windows
from offbeat.kinds import AnyExamples, AnyLimits, AnySchema
from offbeat.regions import Lookalikes
from offbeat.scorer import Scorer
from offbeat.unsure import NoExamples
from offbeat.validation import require, require_finite, require_shapes

T = TypeVar("T")


def validate_parts(schema: AnySchema, scorer: Scorer, limits: AnyLimits, examples: AnyExamples) -> None:
    """Require each part to be of the schema's kind of data, and to take what the part before it gives."""
    require(scorer.detector.accepts(schema.kind), "the detector")
    item_shape = _CHECKS[schema.kind](schema, scorer, limits, examples)
    require(scorer.detector.shape == item_shape, "the shape of the detector's items")


def validate_classes(classes: list[Any], schema: AnySchema, detector: Detector) -> None:
    """Require a name for each class that the detector can predict, all of one plain type."""
    require(not isinstance(schema, OutputSchema) or classes == schema.labels, '"classes"')
    require(all(0 <= code < len(classes) for code in detector.class_codes()), '"classes"')
    require(len({type(name) for name in classes}) <= 1, '"classes"')
    require(all(isinstance(name, str | int | float) for name in classes), '"classes"')


def _part(value: object, cls: type[T]) -> T:
    require(isinstance(value, cls), f"the part {type(value).__name__}")
    return cast(T, value)


def _of_table(schema: Schema, scorer: Scorer, limits: AnyLimits, examples: AnyExamples) -> list[int]:
    features, own = _part(scorer.features, Features), _part(examples, Examples)
    features.validate_for(schema.fields)
    _part(limits, Limits).validate_for(schema.fields)
    own.profile.validate_for(schema.fields)
    require_shapes(own.view, origin=(features.size,))
    if own.averages is None:
        require(scorer.detector.keeps_typical_rows, '"averages"')
    else:
        require_shapes(own, averages=(None, features.size))
        require_finite(own, "averages")
    return [features.size]


def _of_series(schema: SeriesSchema, scorer: Scorer, limits: AnyLimits, examples: AnyExamples) -> list[int]:
    windows, lags = _part(scorer.features, Windows), scorer.detector.lags
    windows.validate_for(len(schema.sensors), lags or 2 + 4 * len(schema.lengths), [] if lags else schema.others)
    _part(limits, Limits).validate_for(schema.fields)
    _part(examples, NoExamples)
    return [windows.size]


def _of_pictures(schema: PictureSchema, scorer: Scorer, limits: AnyLimits, examples: AnyExamples) -> list[int]:
    pixels, own = _part(scorer.features, Pixels), _part(examples, Lookalikes)
    schema.validate_encoder(pixels, scorer.detector)
    require_finite(_part(limits, PixelLimits), "low", "high", "colour")
    shape = [pixels.height, pixels.width, schema.channels]
    if own.averages is None:
        require(isinstance(scorer.detector, Reconstructs | PartByPart), '"averages"')
    else:
        require_shapes(own, averages=(None, *shape))
        require_finite(own, "averages")
    return shape


def _of_outputs(schema: OutputSchema, scorer: Scorer, limits: AnyLimits, examples: AnyExamples) -> list[int]:
    size = _part(scorer.features, Unchanged).size
    require(schema.classifier is None and len(_part(schema.table, Schema).fields) == size, "the outputs' columns")
    require(len(schema.labels) == max(size, 2), '"labels"')
    _part(limits, OutputLimits)
    _part(examples, NoExamples)
    return [size]


#: For each kind of data: checks the parts, and returns the shape of the items that the encoder gives the detector.
_CHECKS: dict[str, Callable[[Any, Scorer, AnyLimits, AnyExamples], list[int]]] = {
    "tables": _of_table,
    "series": _of_series,
    "pictures": _of_pictures,
    "outputs": _of_outputs,
}
