"""What a column of numbers measures, and how a cell in any of its units becomes a value in one."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

from offbeat.encoders import units
from offbeat.encoders.affixes import CREDIT, DEBIT, Affixes, is_same_currency, parse_affixes, side_of
from offbeat.encoders.durations import as_clock
from offbeat.storage import stored
from offbeat.validation import require


class Conversion(NamedTuple):
    """A cell's value is its digits times `scale`, plus `shift`."""

    scale: Fraction
    shift: Fraction = Fraction(0)


@stored("measure")
@dataclass(frozen=True)
class Measure:
    """The unit, currency and debit and credit marks of a column, as its training cells wrote them.

    Values are in `unit`, and so is a bare number. A mere multiplier, such as k, % or Mi, is different: there values
    and bare numbers count ones. The default is a column of plain numbers.
    """

    unit: str = ""
    #: What `unit` may measure, the likeliest first. Several remain if training could not tell, as with 5m alone.
    quantities: list[str] = field(default_factory=lambda: [units.MAGNITUDE, units.SHARE])
    currency: str = ""
    credit: str = ""  # the mark of that side, if training had one
    debit: str = ""
    negative_side: str = DEBIT
    shown_units: list[str] = field(default_factory=list)  # those to choose from when a value is written out
    spaced: bool = True  # whether a space comes before the unit
    currency_first: bool = True
    clock_parts: int = 0  # 3 for durations written as 1:02:03, 2 for 2:03

    def validate(self) -> None:
        """Check a loaded measure."""
        texts = [self.unit, self.currency, self.credit, self.debit, *self.quantities, *self.shown_units]
        require(all(isinstance(text, str) for text in texts), "the units of a column")
        require(self.quantities and all(name.count("/") < 2 for name in self.quantities), "the quantities of a column")

    @property
    def is_plain(self) -> bool:
        """Whether the training cells were bare numbers."""
        return not (self.unit or self.currency or self.credit or self.debit)

    @property
    def value_unit(self) -> str:
        """The unit that values are in."""
        return "" if units.counts_ones(self.quantities[0]) else self.unit

    def conversion(self, prefix: str, suffix: str) -> Conversion | None:
        """Return the conversion for digits between `prefix` and `suffix`, or None if they measure something else."""
        affixes = parse_affixes(prefix, suffix)
        if affixes is None or (self == CODES and re.search(r"[\w+]", prefix + suffix)):
            return None
        side, affixes = self.split_side(affixes)
        if affixes.mark or not self._takes_currency(affixes.currency):
            return None
        if self.is_plain and not affixes.currency and _needs_context(affixes.unit, suffix):
            return None
        conversion = self.unit_conversion(affixes.unit)
        if conversion and (affixes.negative or side == self.negative_side):
            return Conversion(-conversion.scale, conversion.shift)
        return conversion

    def split_side(self, affixes: Affixes) -> tuple[str | None, Affixes]:
        """Return a cell's side, and its affixes without the mark. A mark that is a unit here becomes the unit."""
        own_sides = {self.credit.lower(): CREDIT, self.debit.lower(): DEBIT}
        if affixes.unit and affixes.unit.lower() in own_sides:  # single letters, such as C and D
            return own_sides[affixes.unit.lower()], replace(affixes, unit="")
        side = side_of(affixes.mark)
        could_be_money = not self.value_unit and not any(side_of(unit) for unit in self.shown_units)
        could_be_decibels = affixes.mark.lower() == "db" and not (self.currency or affixes.currency)
        if side and (self.credit or self.debit or (could_be_money and not could_be_decibels)):
            return side, replace(affixes, mark="")
        unit_side = side_of(self.unit) if self.unit != "dB" else None
        if side and unit_side and side != unit_side:  # what seemed a unit in training, such as Cr, was one side
            return self.negative_side, replace(affixes, mark="")
        if side and not affixes.unit:
            return None, replace(affixes, mark="", unit=affixes.mark)
        return None, affixes

    def _takes_currency(self, currency: str) -> bool:
        if currency and self.currency:
            return is_same_currency(currency, self.currency)
        return not currency or not self.value_unit

    def unit_conversion(self, unit: str) -> Conversion | None:
        """Return the conversion from `unit`, or None if it is no unit of the column's quantities."""
        if not unit:
            return Conversion(Fraction(1))
        own_size = units.ratio(self.quantities[0], self.unit, self.value_unit) or 1
        as_written = [quantity for quantity in self.quantities if quantity in units.quantities_of(unit)]
        if not as_written and self._case_matters(unit):
            return None
        for quantity in [*as_written, *self.quantities]:
            if ratio := units.ratio(quantity, unit, self.unit):
                shift = units.zero_point(quantity, unit) * ratio - units.zero_point(quantity, self.unit)
                return Conversion(ratio * own_size, shift * own_size)
        return Conversion(Fraction(own_size)) if units.is_same_unit(unit, self.unit) else None

    def _case_matters(self, unit: str) -> bool:
        """Whether `unit` is another quantity's, as mS is beside ms, and not one of these in the wrong case."""
        if unit in self.shown_units or units.quantities_of(unit) == (units.OTHER,):
            return False
        if len(unit) == 1:
            return unit.isupper() and self.unit.islower() and unit.lower() != self.unit
        return unit[0].islower() and not unit.islower() and "/" not in unit

    def write(self, value: float, spell: Callable[[float], str]) -> str:
        """Write a value as the training cells were written. `spell` turns a number into its digits."""
        if self.clock_parts:
            part = max(seconds for seconds in (1, 60, 3600) if seconds <= max(abs(value), 1))
            return as_clock(round(float(spell(value / part)) * part, 6 if part == 1 else 2), self.clock_parts)
        is_credit = (value < 0) == (self.negative_side == CREDIT)
        mark = (self.credit if is_credit else self.debit) if value else ""
        unit, size = self._best_unit(abs(value))
        text = spell(abs(value) / size) + " " * (self.spaced and bool(unit)) + unit
        if self.currency and self.currency_first:
            text = self.currency + " " * self.currency[-1].isalpha() + text
        elif self.currency:
            text = f"{text} {self.currency}"
        return f"{text} {mark}" if mark else "-" * (value < 0) + text

    def _best_unit(self, size: float) -> tuple[str, float]:
        """Return the largest shown unit that `size` reaches, or else the smallest, with the size of that unit."""
        conversions = {unit: self.unit_conversion(unit) for unit in self.shown_units}
        sizes = {unit: float(one.scale) for unit, one in conversions.items() if one}
        if not sizes:
            return self.value_unit, 1.0
        reached = [unit for unit in sizes if sizes[unit] <= size]
        best = max(reached, key=sizes.__getitem__) if reached else min(sizes, key=sizes.__getitem__)
        return best, sizes[best]

    def describe(self) -> list[str]:
        """Return notes on how the column is read."""
        name = " ".join(filter(None, [self.currency, "%" if self.unit == "%" else self.value_unit]))
        notes = [f"in {name}"] if name else []
        converted = [unit for unit in self.shown_units if unit not in ("", "%", self.value_unit)]
        if converted:
            notes.append(f"{', '.join(converted)} converted")
        if self.credit or self.debit:
            notes.append(f"{self.negative_side}s count as negative")
        return notes


CODES = Measure(quantities=[units.OTHER])  # reads only the bare numbers among codes such as 12A
SECONDS = Measure("s", [units.DURATION], shown_units=["s"])


def _needs_context(unit: str, suffix: str) -> bool:
    """Whether a unit is too doubtful to be a multiplier among bare numbers, as in 12m, 300 K or 5 mm."""
    spaced_letter = len(unit) == 1 and unit.isupper() and suffix.startswith(" ") and unit != "M"
    return spaced_letter or unit.lower() in ("mm", "mn", "l") or unit in ("m", "b", "t")
