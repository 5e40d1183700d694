"""What every detector is: a dataclass of settings with `fit` and `score`."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, ClassVar, Protocol, Self, TypeVar, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from offbeat.arrays import Details, Floats, Ints
from offbeat.context import Context
from offbeat.errors import OffbeatError, choices
from offbeat.forking import claim_torch
from offbeat.kernels.checks import all_below
from offbeat.validation import require

T = TypeVar("T")
LONGEST_SIDE = 2_000_000  # of an item in a model file: 20,000 columns of categories make a million features


@dataclass(frozen=True)
class Setting:
    """The values that a setting allows: one of `words`, or of type `kind`; a number has a range."""

    default: Any
    help: str
    kind: type[int] | type[float] | type[str] | None = None
    low: float = 0
    high: float = math.inf
    words: tuple[str, ...] = ()
    changes_scores: bool = True

    def allowed(self) -> str:
        """The range, for people."""
        options = [f'"{word}"' for word in self.words]
        if self.kind is str:
            options.append("a name or a path")
        elif self.kind:
            start = f"a whole number from {self.low}" if self.kind is int else f"a number above {self.low}"
            options.append(start + (f" up to {self.high}" if self.high < math.inf else ""))
        return " or ".join(options)

    def convert(self, name: str, value: Any) -> Any:
        """`value`, which may be text from a command line, as a valid value."""
        if isinstance(value, str) and value in self.words:
            return value
        if self.kind is str and isinstance(value, str | PathLike) and value:
            return fspath(value)
        if (
            self.kind in (int, float)
            and not isinstance(value, bool)
            and isinstance(value, str | (Integral if self.kind is int else Real))
        ):
            try:
                number = (int if self.kind is int else float)(cast(float, value))
            except ValueError:
                number = math.nan
            if math.isfinite(number) and self.low <= number <= self.high and (self.kind is int or number > self.low):
                return number
        raise OffbeatError(f'The setting "{name}" must be {self.allowed()}; got {value!r}.')


def setting(default: Any, help: str, *args: Any, **kwargs: Any) -> Any:
    """Declare a constructor argument; the other arguments are `Setting`'s."""
    return field(default=default, metadata={"setting": Setting(default, help, *args, **kwargs)})


def fitted(default: Any = dataclasses.MISSING) -> Any:
    """Declare state that `fit` sets and the model file keeps. A model saved without it gets the `default`."""
    return field(default=default, init=False, repr=False, compare=False)


def with_score_setting(cls: type[T]) -> type[T]:
    """Let the constructor take `score=` for the field `score_`: the plain name is the method's."""
    original = cls.__init__

    def initialise(self: T, **settings: Any) -> None:
        original(self, **{"score_" if name == "score" else name: value for name, value in settings.items()})

    cls.__init__ = initialise  # type: ignore[method-assign, assignment]
    return cls


@dataclass(frozen=True)
class Described:
    """Items as the rows that a detector makes of them. `fit` and `score` take these too, and skip that work."""

    shape: list[int]
    rows: NDArray[Any]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Ints) -> "Described":
        return Described(self.shape, self.rows[which])


@dataclass(kw_only=True)
class Detector(ABC):
    """Turns arrays into scores; a higher score is more anomalous.

    Subclasses write `_fit` and `_score`, which get rows. State that can be derived belongs in a `cached_property`.
    """

    name: ClassVar[str]
    summary: ClassVar[str]  # when to choose it
    takes: ClassVar[tuple[str, ...]] = ("tables", "pictures")  # or "series", or "outputs" of a classifier
    needs_classes: ClassVar[bool] = False
    takes_outliers: ClassVar[bool] = False
    most_values: ClassVar[int] = 3 * 32 * 32  # a model shrinks pictures to this many pixels x channels
    #: Up to this many training rows, scores keep their scale between fits well enough to cross-fit.
    cross_fit_rows: ClassVar[float] = math.inf
    kept_as: ClassVar[str] = "from which all that is scored of them can be recovered"  # describes `kept_rows`
    keeps_typical_rows: ClassVar[bool] = False  # `kept_rows` is all training rows, or a fair sample

    shape: list[int] = fitted()  # of one item: [columns] or [height, width, channels]

    @property
    def on_pictures(self) -> bool:
        """Whether it was fitted on pictures."""
        return len(self.shape) > 1

    @property
    def lags(self) -> int:
        """How many last values of a series it reads; 0 if it takes summaries."""
        return 0

    @classmethod
    def accepts(cls, kind: str) -> bool:
        """Whether it takes that kind of data. A detector for tables takes a series' windows too."""
        return kind in cls.takes or (kind == "series" and "tables" in cls.takes)

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        """The settings, by name."""
        return {f.name.rstrip("_"): f.metadata["setting"] for f in dataclasses.fields(cls) if "setting" in f.metadata}

    def settings(self) -> dict[str, Any]:
        """The value of each setting."""
        return {f.name.rstrip("_"): getattr(self, f.name) for f in dataclasses.fields(self) if "setting" in f.metadata}

    def configured(self, settings: Mapping[str, Any] | None = None) -> Self:
        """An unfitted copy, with `settings` changed and all of them checked."""
        declared, values = self.declared(), self.settings() | dict(settings or {})
        for name in values.keys() - declared.keys():
            raise OffbeatError(f'The detector "{self.name}" has no setting "{name}". {choices(name, declared)}')
        given = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init and not f.metadata}
        return type(self)(**given, **{name: declared[name].convert(name, value) for name, value in values.items()})

    def check_kind(self, kind: str) -> None:
        """Refuse a kind of data that it does not take."""
        if not self.accepts(kind):
            advice = " Name the time column with --time." * (self.takes == ("series",) and kind == "tables")
            raise OffbeatError(f'The detector "{self.name}" takes {" and ".join(self.takes)}, not {kind}.{advice}')

    def describe(self, x: ArrayLike | Described) -> Described:
        """The part of fitting and scoring that learns nothing, so that several fits can share it."""
        claim_torch()
        if isinstance(x, Described):
            return x
        items = _checked(x)
        if items.ndim > 2:
            self.check_kind("pictures")
        elif self.takes == ("pictures",):
            raise OffbeatError(f'The detector "{self.name}" takes pictures, not tables; got the shape {items.shape}.')
        return Described(list(items.shape[1:]), self._rows(items) if len(items) else np.empty((0, 0)))

    def fit(self, x: ArrayLike | Described, context: Context | None = None) -> Self:
        """Learn from normal items, forgetting any earlier fit.

        `x` has the shape (rows, columns), or for pictures (n, height, width) or (n, height, width, channels).
        """
        fresh = self.configured()
        described = fresh.describe(x)
        if not len(described.rows):
            raise OffbeatError("There are no rows to fit on.")
        fresh.shape = described.shape
        fresh._fit(described.rows, context or Context())
        self.__dict__ = fresh.__dict__
        return self

    def score(self, x: ArrayLike | Described) -> Floats:
        """One score for each item of `x`, which depends on no other item."""
        rows = self._new_rows(x)
        return self._score(rows) if len(rows) else np.empty(0)

    def assess(self, x: ArrayLike | Described) -> tuple[Floats, Details]:
        """The scores, and from the same pass whatever else it knows, such as `predicted_class` and `confidence`."""
        rows = self._new_rows(x)
        return self._assess(rows) if len(rows) else (np.empty(0), {})

    def _assess(self, x: Floats) -> tuple[Floats, Details]:
        return self._score(x), {}

    def _new_rows(self, x: ArrayLike | Described) -> Floats:
        if "shape" not in self.__dict__:
            raise OffbeatError("This detector is not fitted yet. Call fit first.")
        if (described := self.describe(x)).shape != self.shape:
            own = f"pictures of shape {tuple(self.shape)}" if self.on_pictures else f"{self.shape[0]} columns"
            raise OffbeatError(f"The detector was fitted on {own}; got items of shape {tuple(described.shape)}.")
        return described.rows

    def _rows(self, items: NDArray[Any]) -> Floats:
        """A row of numbers for each item; by default a picture's pixels. It may use settings, but nothing fitted."""
        return items.reshape(len(items), -1).astype(float, copy=False)

    def validate(self) -> None:
        """Check the fitted state, on loading and before saving. Subclasses add the shapes of their own arrays."""
        require(len(self.shape) in (1, 3) and all(0 < side <= LONGEST_SIDE for side in self.shape), '"shape"')
        require(self.accepts("pictures") if self.on_pictures else self.takes != ("pictures",), '"shape"')
        for name, value in self.settings().items():
            require(self.declared()[name].convert(name, value) == value, f'the setting "{name}"')

    def kept_rows(self) -> Floats:
        """The training rows that the fitted detector holds, if any."""
        return np.empty((0, 0))

    def holdings(self, noun: str) -> list[str]:
        """Say what the fitted detector holds of its training items, each of which is called a `noun`."""
        if count := len(self.kept_rows()):
            return [f"{count:,} training {noun}s, {self.kept_as}"]
        return [f"the detector's parameters, which were fitted to the training {noun}s"]

    def class_codes(self) -> Ints:
        """Return the values that `predicted_class` can have; none unless it was fitted with classes."""
        return np.empty(0, np.int64)

    def unit(self) -> float:
        """What to divide scores by so that fits on different numbers of rows can be compared."""
        return 1.0

    @abstractmethod
    def _fit(self, x: Floats, context: Context) -> None: ...

    @abstractmethod
    def _score(self, x: Floats) -> Floats: ...


@runtime_checkable
class Reconstructs(Protocol):
    """A detector whose score measures how far an item is from what it can rebuild."""

    def reconstruct(self, x: ArrayLike) -> Floats:
        """Each item as the detector rebuilds it, in the shape and units of `x`."""


@runtime_checkable
class Generates(Protocol):
    """A detector that trains against outliers of its own making."""

    def generated_outliers(self) -> Floats:
        """A few of them, in the shape and units of the items; none if it made none."""


def _checked(x: ArrayLike) -> NDArray[Any]:
    """Rows in double precision, or pictures with channels in single: one array type each, so one compilation."""
    advice = "offbeat.fit takes raw tables, with text and empty cells."
    try:
        pictures = np.ndim(x) > 2
        with np.errstate(over="ignore"):
            items: NDArray[Any] = np.require(x, np.float32 if pictures else np.float64, ["C", "W", "E", "A"])
    except (TypeError, ValueError) as error:
        raise OffbeatError(f"A bare detector takes an array of numbers; {advice}") from error
    if items.ndim not in (2, 3, 4) or 0 in items.shape[1:]:
        raise OffbeatError(
            f"A detector takes an array of shape (rows, columns) or (n, height, width, channels); got {items.shape}."
        )
    limit = 1e15 if pictures else 1e150
    if not (-limit < items.min(initial=0) <= items.max(initial=0) < limit if pictures else all_below(items, limit)):
        at = np.argwhere(~(np.abs(items) < limit))[0].tolist()
        raise OffbeatError(f"x{at} is {items[*at]}. A bare detector needs finite numbers below {limit:g}; {advice}")
    return items[..., None] if items.ndim == 3 else items
