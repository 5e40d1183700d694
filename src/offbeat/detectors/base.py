"""What every detector is: a dataclass of settings with `fit` and `score`."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from offbeat.arrays import Floats
from offbeat.context import Context
from offbeat.errors import OffbeatError, choices
from offbeat.kernels.checks import all_below


@dataclass(frozen=True)
class Setting:
    """The values that a setting allows: one of `words`, or a number of type `kind` in a range."""

    help: str
    kind: type[int] | type[float] | None = None
    low: float = 0
    high: float = math.inf
    words: tuple[str, ...] = ()

    def allowed(self) -> str:
        """The range, for people."""
        options = [f'"{word}"' for word in self.words]
        if self.kind:
            start = f"a whole number from {self.low}" if self.kind is int else f"a number above {self.low}"
            options.append(start + (f" up to {self.high}" if self.high < math.inf else ""))
        return " or ".join(options)

    def convert(self, name: str, value: Any) -> Any:
        """`value`, which may be text from a command line, as a valid value."""
        if isinstance(value, str) and value in self.words:
            return value
        if (
            self.kind
            and not isinstance(value, bool)
            and isinstance(value, str | (Integral if self.kind is int else Real))
        ):
            try:
                number = self.kind(cast(float, value))
            except ValueError:
                number = math.nan
            if math.isfinite(number) and self.low <= number <= self.high and (self.kind is int or number > self.low):
                return number
        raise OffbeatError(f'The setting "{name}" must be {self.allowed()}; got {value!r}.')


def setting(default: Any, help: str, *args: Any, **kwargs: Any) -> Any:
    """Declare a constructor argument; the other arguments are `Setting`'s."""
    return field(default=default, metadata={"setting": Setting(help, *args, **kwargs)})


def fitted() -> Any:
    """Declare state that `fit` sets and the model file keeps."""
    return field(init=False, repr=False, compare=False)


@dataclass(kw_only=True)
class Detector(ABC):
    """Turns arrays into scores; a higher score is more anomalous.

    Subclasses write `_fit` and `_score`. State that can be derived belongs in a `cached_property`.
    """

    name: ClassVar[str]
    summary: ClassVar[str]  # when to choose it
    takes: ClassVar[tuple[str, ...]] = ("tables",)
    #: Up to this many training rows, scores keep their scale between fits well enough to cross-fit.
    cross_fit_rows: ClassVar[float] = math.inf
    keeps_typical_rows: ClassVar[bool] = False  # `kept_rows` is all training rows, or a fair sample

    n_features: int = fitted()

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        """The settings, by name."""
        return {f.name: f.metadata["setting"] for f in dataclasses.fields(cls) if "setting" in f.metadata}

    def settings(self) -> dict[str, Any]:
        """The value of each setting."""
        return {name: getattr(self, name) for name in self.declared()}

    def configured(self, settings: Mapping[str, Any] | None = None) -> Self:
        """An unfitted copy, with `settings` changed and all of them checked."""
        declared, values = self.declared(), self.settings() | dict(settings or {})
        for name in values.keys() - declared.keys():
            raise OffbeatError(f'The detector "{self.name}" has no setting "{name}". {choices(name, declared)}')
        return type(self)(**{name: declared[name].convert(name, value) for name, value in values.items()})

    def fit(self, x: ArrayLike, context: Context | None = None) -> Self:
        """Learn from normal rows, of shape (n, features), forgetting any earlier fit."""
        rows = _checked(x)
        if not len(rows):
            raise OffbeatError("There are no rows to fit on.")
        fresh = self.configured()
        fresh.n_features = rows.shape[1]
        fresh._fit(rows, context or Context())
        self.__dict__ = fresh.__dict__
        return self

    def score(self, x: ArrayLike) -> Floats:
        """One score for each row of `x`, which depends on no other row."""
        if "n_features" not in self.__dict__:
            raise OffbeatError("This detector is not fitted yet. Call fit first.")
        rows = _checked(x)
        if rows.shape[1] != self.n_features:
            raise OffbeatError(f"The detector was fitted on {self.n_features} columns; got {rows.shape[1]}.")
        return self._score(rows) if len(rows) else np.empty(0)

    def kept_rows(self) -> Floats:
        """The training rows that the fitted detector holds, if any."""
        return np.empty((0, self.n_features))

    def unit(self) -> float:
        """What to divide scores by so that fits on different numbers of rows can be compared."""
        return 1.0

    @abstractmethod
    def _fit(self, x: Floats, context: Context) -> None: ...

    @abstractmethod
    def _score(self, x: Floats) -> Floats: ...


def _checked(x: ArrayLike) -> Floats:
    advice = "offbeat.fit takes raw tables, with text and empty cells."
    try:
        rows = np.require(x, np.float64, ["C", "W", "E", "A"])  # one array type, so one compilation
    except (TypeError, ValueError) as error:
        raise OffbeatError(f"A bare detector takes an array of numbers; {advice}") from error
    if rows.ndim != 2 or not rows.shape[1]:
        raise OffbeatError(f"A detector takes an array of shape (rows, columns); got {rows.shape}.")
    if not all_below(rows, 1e150):
        row, column = np.argwhere(~(np.abs(rows) < 1e150))[0]
        raise OffbeatError(
            f"x[{row}, {column}] is {rows[row, column]}. A bare detector needs finite numbers below 1e150; {advice}"
        )
    return rows
