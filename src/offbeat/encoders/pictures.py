"""Pictures of any size and depth as rows of one length, and as a detector's input."""

import hashlib
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from offbeat.arrays import Floats, Ints, Singles
from offbeat.context import Progress
from offbeat.encoders.base import Cells, Needs, Values
from offbeat.encoders.columns import Column, Field
from offbeat.errors import OffbeatError
from offbeat.io.pictures import MOST_CHANNELS, pixels
from offbeat.io.table import Table
from offbeat.kernels import each
from offbeat.kernels.resample import fitted_size, resized
from offbeat.storage import stored
from offbeat.validation import require

T = TypeVar("T")
MOST_PIXELS = 64 * 64
SAMPLE = 48  # pictures from which the working size is chosen
TINT = 0.03  # of the range of the pixels: a smaller difference between channels is still grey
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def _white(highest: Any) -> Any:
    """What white is, in pictures whose type does not say, judging by their `highest` value."""
    return np.select([highest <= 2, highest <= 500], [1, 255], 65_535)


def _known_white(dtype: np.dtype[Any]) -> int | None:
    return {"b1": 1, "u1": 255, "u2": 65_535}.get(dtype.str[1:])


def _look(item: Any) -> tuple[tuple[int, ...], float, bool] | None:
    """A picture's shape, its white and whether its type says so; None if it is unreadable."""
    with suppress(OffbeatError):
        x = pixels(item)
        known = _known_white(x.dtype)
        return x.shape, known or float(_white(np.abs(x[np.isfinite(x)]).max(initial=0))), bool(known)
    return None


def _quietly(work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """`each`, without Pillow's warnings about metadata and large sizes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        return each(work, items)


@stored("schema.pictures")
@dataclass
class PictureSchema:
    """The small size that all pictures are brought to; detectors for photographs also get a larger one.

    A row of values is a picture's pixels, black 0 and white 1, and then the strongest colour that was lost in
    making it grey. The row of an unreadable picture is NaN.
    """

    kind: ClassVar[str] = "pictures"
    names: ClassVar[list[str]] = []
    columns: ClassVar[list[Column]] = []
    fields: ClassVar[list[Field]] = [Field("pixels", "number"), Field("colour", "number")]

    height: int
    width: int
    channels: int
    white: float  # in the training pictures
    typed: bool  # their types said so
    full_height: int  # of the larger training pictures
    full_width: int

    @classmethod
    def learn(
        cls, table: Table, ignore: Collection[str], types: Mapping[str, str], progress: Progress
    ) -> tuple["PictureSchema", Cells]:
        """Take the median size, and colour if any picture has some. All pictures are decoded."""
        assert table.pictures is not None
        for name in [*ignore, *types]:
            table.column(name)

        found: list[tuple[tuple[int, ...], float, bool]] = []
        order = np.random.default_rng(0).permutation(len(table.pictures))
        for part in np.array_split(order, -(-len(order) // SAMPLE)):
            found += filter(None, _quietly(_look, list(table.pictures[part])))
            if 2 * len(found) >= SAMPLE:
                break
        shapes, whites, typed = zip(*found or [((1, 1, 1), 1, True)], strict=True)  # then none can be read
        height, width, _ = map(int, np.median(shapes, axis=0))
        full = map(int, np.quantile(shapes, 0.8, axis=0, method="lower")[:2])
        channels, white = 3 if shapes[0][2] == 4 else shapes[0][2], float(np.quantile(whites, 0.8, method="higher"))
        schema = cls(*fitted_size(height, width, MOST_PIXELS), channels, white, all(typed), *full)
        values = (decoded := Decoded(table, schema)).whole(progress)
        good = values[np.isfinite(values[:, -1])]
        faint = TINT * np.ptp(good[:, :-1]) if len(good) else 0
        if schema.channels == 1:
            other = 3 if good[:, -1].max(initial=0) > faint else 1
        else:
            grey = schema.channels == 3 and _tint(schema.pictures(good)).max(initial=0) <= faint
            other = 1 if grey else schema.channels
        if other != schema.channels:
            schema = replace(schema, channels=other)
            values = (decoded := Decoded(table, schema)).whole(progress)
        return schema, Cells(table, values, problems=decoded.problems)

    def validate(self) -> None:
        """Check that the sizes are ones that a picture may have."""
        require(min(self.height, self.width, self.full_height, self.full_width) > 0, "the pictures' size")
        require(max(self.height * self.width, self.full_height, self.full_width) <= 2**31, "the pictures' size")
        require(0 < self.channels <= MOST_CHANNELS and self.channels != 4, '"channels"')
        require(0 < self.white < np.inf, '"white"')

    def validate_encoder(self, encoder: "Pixels", detector: Needs) -> None:
        """Check that `encoder` takes the pictures at the size that `inputs` gives them, and does not enlarge them."""
        require(self.height * self.width <= MOST_PIXELS and encoder.schema == self._for(detector), "the pictures' size")
        require(0 < encoder.height <= encoder.schema.height and 0 < encoder.width <= encoder.schema.width, '"pixels"')

    def describe(self) -> str:
        """What is scored, in words."""
        colour = {1: "grey", 3: "colour"}.get(self.channels, f"{self.channels}-channel")
        return f"{colour} pictures of about {self.full_width} x {self.full_height} pixels"

    def read(self, table: Table) -> Cells:
        """Values that are decoded when they are asked for."""
        if table.pictures is None:
            raise OffbeatError(
                f"This model takes pictures, and {table.source} is a table. Give a folder, a picture file, or an "
                "array of shape (n, height, width) or (n, height, width, channels); one picture x is x[None]."
            )
        decoded = Decoded(table, self)
        return Cells(table, decoded, problems=decoded.problems)

    def pictures(self, values: Floats) -> Singles:
        """Rows of values as (n, height, width, channels)."""
        return values[:, :-1].reshape(-1, self.height, self.width, self.channels).astype(np.float32, copy=False)

    def for_display(self, height: int, width: int) -> "PictureSchema":
        """At that size, and in colour."""
        return replace(self, height=height, width=width, channels=3 if self.channels == 1 else self.channels)

    def keys(self, cells: Cells, rows: Ints) -> Floats:
        """Short rows that are equal where the pictures are."""
        digests = b"".join(hashlib.sha256(cells.values[row].tobytes()).digest()[:12] for row in rows)
        return np.frombuffer(digests, np.uint32).reshape(-1, 3).astype(float)

    def _for(self, detector: Needs) -> "PictureSchema":
        """This one, or a finer one if the detector takes more pixels and the pictures have them."""
        if detector.most_values <= 3 * MOST_PIXELS:
            return self
        height, width = fitted_size(self.full_height, self.full_width, detector.most_values // 3)
        return self if (height, width) == (self.height, self.width) else replace(self, height=height, width=width)

    def inputs(self, cells: Cells, detector: Needs) -> Values:
        """What the encoder takes: the values, or else the same pictures decoded anew in more detail."""
        return cells.values if (finer := self._for(detector)) is self else Decoded(cells.table, finer)

    def encoder(self, detector: Needs, inputs: Floats) -> "Pixels":
        """For a detector that takes `most_values` numbers for a picture."""
        own = self._for(detector)
        return Pixels(own, *fitted_size(own.height, own.width, detector.most_values // self.channels))

    def _white_of(self, x: NDArray[Any]) -> Any:
        """As in training, except for fractions after 8 or 16 bits, and whole numbers after fractions."""
        highest = np.abs(x).max(axis=(1, 2, 3), keepdims=True)
        if x.dtype.kind == "f":
            return np.where(self.typed & (highest <= 2), 1, self.white)
        return _white(highest) if self.white == 1 else self.white

    def rows(self, x: NDArray[Any]) -> Singles:
        """Pictures of one size and type, (n, height, width, channels), as rows of values."""
        if x.shape[3] != self.channels and not {x.shape[3], self.channels} <= {1, 3, 4}:
            raise OffbeatError(f"it has {x.shape[3]} channel(s), and the model takes {self.channels}")
        white = _known_white(x.dtype) or self._white_of(x)
        with np.errstate(all="ignore"):
            x = np.divide(x, white, dtype=np.float32, casting="unsafe")
            if x.shape[3] == 4:  # on mid-grey, where both dark and light drawings show
                opacity = np.where(x[..., 3:].any(axis=(1, 2), keepdims=True), x[..., 3:], 1)  # all 0 is mere padding
                x = x[..., :3] * opacity + (1 - opacity) / 2
            x, lost = resized(x, self.height, self.width), np.zeros(len(x), np.float32)
            if x.shape[3] > self.channels:
                lost, green = _tint(x), x[..., 1:2]
                x = green + ((x - green) @ LUMA)[..., None]  # exact where the channels agree
            x = np.broadcast_to(x, (*x.shape[:3], self.channels))
        return np.column_stack([x.reshape(len(x), -1), lost])


def _tint(x: Singles) -> Singles:
    """The largest difference between red, green and blue in each picture."""
    return np.asarray(np.max([np.abs(x[..., c] - x[..., c - 1]).max(axis=(1, 2)) for c in range(3)], axis=0))


@dataclass
class Decoded:
    """Indexed by rows like an array of values, it decodes those pictures, in parallel unless they are tiny."""

    table: Table
    schema: PictureSchema
    problems: dict[int, str] = field(default_factory=dict)  # why a row is unreadable, once it has been tried

    def __len__(self) -> int:
        return self.table.frame.height

    def __getitem__(self, which: Any) -> Any:
        items, schema, rows = self.table.pictures, self.schema, np.arange(len(self))[which]
        assert items is not None
        out = np.full((len(rows), schema.height * schema.width * schema.channels + 1), np.nan, np.float32)

        def convert(at: Any, x: NDArray[Any]) -> None:
            try:
                out[at] = schema.rows(x)
            except OffbeatError as error:
                raise OffbeatError(f"Cannot score {self.table.source}: {error}.") from None

        def decode(part: Ints) -> None:
            """Small pictures of one size and type are converted together."""
            alike: dict[object, dict[int, NDArray[Any]]] = {}
            for at in part.tolist():
                try:
                    x = pixels(items[rows[at]], max(schema.height, schema.width, 256))
                except OffbeatError as error:
                    self.problems[int(rows[at])] = str(error)
                    continue
                if x.size > 4 * MOST_PIXELS:
                    convert([at], x[None])
                else:
                    alike.setdefault((x.shape, x.dtype), {})[at] = x
            for group in alike.values():
                convert(list(group), np.stack(list(group.values())))

        if items.dtype == object:
            small = schema.height * schema.width < MOST_PIXELS / 2  # then threads would only queue for Python
            _quietly(decode, np.array_split(np.arange(len(rows)), 1 if small else min(len(rows), 64) or 1))
        else:
            step = max(2**19 // items[0].size, 1)
            each(lambda at: convert(at, items[rows[at]]), [slice(i, i + step) for i in range(0, len(rows), step)])
        for at in np.flatnonzero(~np.isfinite(out).all(axis=1)):
            out[at] = np.nan
            self.problems.setdefault(int(rows[at]), "some pixels are not finite numbers")
        return out

    def whole(self, progress: Progress) -> Floats:
        """All the rows."""
        parts, step = [], max(len(self) // 50, 64)
        for start in range(0, len(self), step):
            progress("Reading pictures", start, len(self))
            parts.append(self[start : start + step])
        return np.concatenate(parts)


@stored("pixels")
@dataclass
class Pixels:
    """Rows of values as pictures that are small enough for the detector, and always finite."""

    zeros: ClassVar[None] = None

    schema: PictureSchema
    height: int
    width: int

    @property
    def size(self) -> int:
        """How many numbers an item takes."""
        return self.schema.height * self.schema.width * self.schema.channels

    def encode(self, values: Floats) -> Any:
        """An array of shape (n, height, width, channels)."""
        x = np.clip(self.schema.pictures(values), -1e12, 1e12)
        x[np.isnan(values[:, -1])] = 0.5
        return resized(x, self.height, self.width)
