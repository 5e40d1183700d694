"""The parts in which models of tables and of pictures differ. All other code is the same for both."""

from collections.abc import Callable
from dataclasses import dataclass

from offbeat.attribution import Examples
from offbeat.breaches import Limits, PixelLimits
from offbeat.encoders.pictures import PictureSchema
from offbeat.encoders.schema import Schema
from offbeat.reasons import Explainer
from offbeat.regions import Lookalikes, RegionExplainer

AnySchema = Schema | PictureSchema
AnyLimits = Limits | PixelLimits
AnyExamples = Examples | Lookalikes
AnyExplainer = Explainer | RegionExplainer


@dataclass(frozen=True)
class Kind:
    """The classes for one kind of data."""

    schema: type[AnySchema]
    limits: type[AnyLimits]
    examples: type[AnyExamples]
    explainer: Callable[..., AnyExplainer]


KINDS = {
    "tables": Kind(Schema, Limits, Examples, Explainer),
    "pictures": Kind(PictureSchema, PixelLimits, Lookalikes, RegionExplainer),
}
