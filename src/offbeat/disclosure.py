"""What a model file holds of its training data, for someone who must decide who may have it."""

from offbeat.attribution import group_size
from offbeat.calibration import Calibration
from offbeat.encoders.columns import CategoryColumn, NumberColumn
from offbeat.encoders.series import SeriesSchema
from offbeat.encoders.windows import Windows
from offbeat.errors import listing
from offbeat.fingerprints import Fingerprints
from offbeat.kinds import AnyExamples, AnySchema
from offbeat.scorer import Scorer


def of_items(schema: AnySchema, scorer: Scorer, examples: AnyExamples, training_rows: int, noun: str) -> list[str]:
    """List what is held of single items, or of small groups of them."""
    series = isinstance(schema, SeriesSchema)
    held = scorer.detector.holdings("window" if series else noun)
    if isinstance(scorer.features, Windows):
        held.append(f"{len(scorer.features.examples):,} training windows as examples, each with its row's readings")
    if isinstance(schema, SeriesSchema) and schema.tails:
        if rows := sum(len(tail.sensors) for tail in schema.tails.values()):
            held.append(f"the last {rows:,} training rows' readings, and the last time")
        if schema.groups:
            held.append(f"the name and usual level of each of the {len(schema.tails):,} groups")
    if examples.averages is not None:
        size = group_size(training_rows)
        held.append(
            f"{len(examples.averages):,} averages of {size} similar {noun}s each, for reasons; "
            f"where those {noun}s are alike, the average shows them"
        )
    return held


def of_columns(schema: AnySchema) -> list[str]:
    """List what is held of the columns, or of the pixels."""
    if not schema.columns:
        return ["the pictures' size, and the darkest and the brightest pixel value"]
    held = [f"the names of all {len(schema.columns):,} columns"]
    for column in schema.columns:
        if isinstance(column, CategoryColumn) and column.labels and not column.boolean:
            which = (
                f"the {len(column.labels):,} common" if column.open or column.periods else f"all {len(column.labels):,}"
            )
            held.append(f'{which} values of "{column.name}", as they were written')
    numbers = [column for column in schema.columns if isinstance(column, NumberColumn)]
    if schema.kind != "outputs":
        shares = ", five quantiles, and each category's share" if schema.kind == "tables" else ""
        held.append(f"each scored number's lowest and highest value, mean and deviation{shares}")
    if worded := [column.name for column in numbers if column.empty]:
        held.append(f"the words that stood in place of numbers in {listing(worded)}")
    if bounded := [column.name for column in numbers if column.absurd is not None]:
        held.append(f"a bound on the numbers in cells that did not fit {listing(bounded)}")
    return held


def of_training(
    fingerprints: Fingerprints, calibration: Calibration, classes: int, notices: int, noun: str
) -> list[str]:
    """List what every model holds, whatever its data and detector."""
    held = [f"the names of the {classes:,} classes"] if classes else []
    held.append(
        f"a 32-bit hash of each of {len(fingerprints.prints):,} distinct {noun}s, "
        f"by which someone who has a {noun} can tell if it was among them"
    )
    held.append(f"the scores of {len(calibration.scores):,} held-out {noun}s")
    if notices:
        held.append(f"{notices:,} note(s), which may name files, {noun}s and values")
    return held
