"""The parts in which models of the kinds of data differ. All other code is the same for all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from offbeat.attribution import Examples
from offbeat.breaches import Limits, OutputLimits, PixelLimits
from offbeat.encoders.outputs import OutputSchema
from offbeat.encoders.pictures import PictureSchema
from offbeat.encoders.schema import Schema
from offbeat.encoders.series import SeriesSchema
from offbeat.reasons import Explainer
from offbeat.regions import Lookalikes, RegionExplainer
from offbeat.sensors import SeriesExplainer
from offbeat.unsure import NoExamples, OutputExplainer

AnySchema = Schema | PictureSchema | SeriesSchema | OutputSchema
AnyLimits = Limits | PixelLimits | OutputLimits
AnyExamples = Examples | Lookalikes | NoExamples
AnyExplainer = Explainer | RegionExplainer | SeriesExplainer | OutputExplainer


@dataclass(frozen=True)
class Kind:
    """How to make each part for one kind of data."""

    schema: Callable[..., tuple[AnySchema, Any]]
    limits: Callable[..., AnyLimits]
    examples: Callable[..., AnyExamples]
    explainer: Callable[..., AnyExplainer]


KINDS = {
    "tables": Kind(Schema.learn, Limits.fit, Examples.fit, Explainer),
    "pictures": Kind(PictureSchema.learn, PixelLimits.fit, Lookalikes.fit, RegionExplainer),
    "series": Kind(SeriesSchema.learn, Limits.fit, NoExamples.fit, SeriesExplainer),
    "outputs": Kind(OutputSchema.learn, OutputLimits.fit, NoExamples.fit, OutputExplainer),
}
