"""Working out, once at fit, what a column's numbers measure: their currency, their sides and their unit."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from offbeat.encoders import units
from offbeat.encoders.affixes import CREDIT, DEBIT, Affixes, parse_affixes, side_of
from offbeat.encoders.durations import TWO_PARTS, read_durations
from offbeat.encoders.measures import CODES, SECONDS, Measure
from offbeat.encoders.numbers import (
    plain_text,
    read_digits,
    split_compounds,
    split_numbers,
    unguarded,
    without_zero_dash,
)
from offbeat.encoders.running import has_word

#: A reading of doubtful units is dropped if its values spread this much wider, in decades, than another's. Less would
#: let chance decide between 1000 and 1024 bytes; more would let bytes pass for billions.
WIDER, SLACK = 1.15, 0.02
LARGEST_CODE = 99  # seats and flats such as 12A stay below this, while sizes such as 512M soon pass it
STRAY_SHARE = 0.02  # of cells: a form that is this rare says nothing about how its column is written
MOST_SHOWN_UNITS = 8
LEAST_REPEATS = 3  # cells for each distinct one, in a column that may be a fixed set of labels
#: How many times larger a label may be than the one below it, where the letter changes: 512M to 1G is a step of 2. More
#: would take the cars 450h and 320d for durations. A name that fits, or minutes among them, allows the wider step.
WIDEST_STEP, WIDEST_NAMED_STEP = 16, 1000
UNMARKED_SHARE = 0.3  # of cells: with more, Cr or DB marks one side; with fewer, it may be a unit that some omit

DURATION_NAMES = "duration elapsed runtime uptime latency wait delay took spent timeout ttl"
_SIZE_NAMES = "size bytes mem memory ram rss heap disk storage used avail"
_NAMES = {
    units.DURATION: f"{DURATION_NAMES} time age interval minutes eta",
    units.LENGTH: "length distance dist height width depth altitude elevation radius range",
    units.TEMPERATURE: "temp temperature kelvin",
    units.MAGNITUDE: "count views followers likes users population revenue sales salary income price amount cap volume",
    units.SI_NUMBER: "cpu cpus core cores",
} | dict.fromkeys(units.SIZES, _SIZE_NAMES)
_DEBIT_NAMES = "debit debits withdrawal withdrawals charge charges spend expense expenses"
_MONEY_NAMES = f"{_DEBIT_NAMES} amount amt balance bal credit deposit payment total net betrag saldo valor"
_PRICE_NAMES = f"{_MONEY_NAMES} {_NAMES[units.MAGNITUDE]} budget cost fee fare rent value paid"
_NOT_MONEY_NAMES = "chromium chrome cr alloy noise sound loudness signal gain snr rssi db decibel decibels"
_CODE_NAMES = "seat flat apartment apt room gate code class house"
_DOUBTFUL_MARKS = ("Cr", "DB", "Db", "db")  # also chromium, crore and decibels
#: What these units measure after a space. Minutes, thousands and millions are written with none.
_SPACED_UNITS = {"m": units.LENGTH, "MM": units.LENGTH, "K": units.TEMPERATURE}
_MULTIPLIERS_OF_MONEY = ("l", "mm")  # lakh and million; with no currency, litres and millimetres
_MULTIPLIERS = ("k", "K", "M", "G", "T")
_LETTER_MARKS = (("C", "D"), ("H", "S"))  # credit and debit; the second pair is German


@dataclass(frozen=True)
class Term:
    """One number of a training cell."""

    size: float
    digits: str
    prefix: str
    suffix: str
    affixes: Affixes


def _terms(parts: pl.DataFrame, mark: str | None) -> list[Term]:
    sizes = read_digits(parts["digits"], mark).tolist()
    terms = []
    for size, (prefix, digits, suffix) in zip(sizes, parts.iter_rows(), strict=True):
        if np.isfinite(size) and (affixes := parse_affixes(prefix, suffix)):
            terms.append(Term(size, digits, prefix, suffix, affixes))
    return terms


def _by_count(texts: list[str]) -> list[str]:
    """Return the distinct texts that are not empty, the commonest first."""
    counts = Counter(filter(None, texts))
    return sorted(counts, key=lambda text: (-counts[text], text))


def learn_measure(sample: pl.Series, mark: str | None) -> Measure:
    """Return the measure that fits most of a column's text cells. `mark` is their decimal mark."""
    name, text = sample.name, without_zero_dash(unguarded(plain_text(sample)))
    terms = _terms(split_numbers(text), mark)
    owners, compound_parts = split_compounds(text)
    is_duration = ~np.isnan(read_durations(text, two_parts=True))
    if is_duration.sum() > len(terms) + len(set(owners)):
        return _clock_measure(text.filter(is_duration))
    if not terms and not len(owners):
        return plain_measure(name)

    if _are_codes(terms, name):
        return CODES
    measure = _with_sides(_with_currency(plain_measure(name), terms), terms, name)
    terms = [replace(term, affixes=_without_mark(term.affixes, measure)) for term in terms]
    terms += _terms(compound_parts, ".")
    terms = [term for term in terms if term.size or term.affixes.unit]  # a bare 0 suits every unit
    measure = _with_unit(measure, terms, name)
    if _letters_are_labels(terms, measure, name):
        return replace(measure, quantities=[units.OTHER], shown_units=[measure.unit])
    return measure


def plain_measure(name: str) -> Measure:
    """Return the measure of a column of bare numbers. Its name may tell how to read marks and units that come later."""
    sizes = [units.SHORT_SIZE] if has_word(name, "bytes") else []
    negative_side = CREDIT if has_word(name, _DEBIT_NAMES) else DEBIT
    return Measure(quantities=[*sizes, *Measure().quantities], negative_side=negative_side)


def _clock_measure(text: pl.Series) -> Measure:
    if not text.str.contains(r"^-?[0-9]+:").all():
        return replace(SECONDS, shown_units=["s", "min", "h", "days"])
    return replace(SECONDS, clock_parts=2 if text.str.contains(TWO_PARTS).all() else 3)


def _is_named_for(name: str, quantity: str) -> bool:
    return has_word(name, _NAMES.get(quantity, ""))


def _repeat(terms: list[Term]) -> bool:
    """Whether the same few cells come again and again."""
    return LEAST_REPEATS * len({(term.prefix, term.digits, term.suffix) for term in terms}) <= len(terms)


def _letters_are_labels(terms: list[Term], measure: Measure, name: str) -> bool:
    """Whether repeated cells with single letters, such as 2.0L and 1.4T, lie too far apart to be one quantity."""
    counts = Counter(term.affixes.unit for term in terms)
    usual = [unit for unit, count in counts.items() if count > STRAY_SHARE * len(terms)]
    are_letters = all(re.fullmatch("[A-Za-z]?", unit) for unit in usual)
    if not (measure.unit and are_letters and _repeat(terms)) or measure.currency or measure.credit or measure.debit:
        return False
    scales = {unit: float(conversion.scale) for unit in usual if (conversion := measure.unit_conversion(unit))}
    sizes = {(term.size * scales[unit], unit) for term in terms if term.size and (unit := term.affixes.unit) in scales}
    steps = [high / low for (low, unit), (high, next_unit) in pairwise(sorted(sizes)) if unit != next_unit]
    has_minutes = "m" in usual and measure.quantities[0] == units.DURATION
    widest = WIDEST_NAMED_STEP if has_minutes or _is_named_for(name, measure.quantities[0]) else WIDEST_STEP
    return max(steps, default=1) > widest


def _are_codes(terms: list[Term], name: str) -> bool:
    """Whether letters beside whole numbers make labels, such as the seat 12A, the flat 3B or the ticket CR-104."""
    forms = Counter((term.prefix, term.suffix) for term in terms)
    if 2 * forms["", ""] < len(terms):
        terms = [term for term in terms if forms[term.prefix, term.suffix] > STRAY_SHARE * len(terms)]
    if not terms:
        return False
    are_whole = all(term.digits.isdecimal() for term in terms)
    start_with_letters = all(term.prefix.isalpha() and not term.suffix for term in terms)
    has_iso_code = any(re.fullmatch("[A-Z]{3}", term.prefix) for term in terms)
    if start_with_letters and (_repeat(terms) or (are_whole and not has_iso_code)):
        return not has_word(name, _PRICE_NAMES)  # eth0, COP28 and RM101 only look like money
    if not are_whole:
        return False
    if any(re.fullmatch(r"[A-Za-z]+-|(?i:cr|dr|db)", term.prefix) for term in terms):
        return not has_word(name, _MONEY_NAMES)
    suffixes = {term.suffix for term in terms}
    if suffixes == {"", "+"}:  # bands such as 3+
        return True
    letters = suffixes - {""}
    if not letters or not all(re.fullmatch("[A-Za-z]", letter) for letter in letters) or any(t.prefix for t in terms):
        return False
    if has_word(name, _CODE_NAMES):
        return True
    shared = set.intersection(*(set(units.quantities_of(letter)) for letter in letters))
    if len({suffix.lower() for suffix in suffixes}) == 1 or any(_is_named_for(name, quantity) for quantity in shared):
        return False
    if shared & {units.DURATION, units.LENGTH, "mass"}:
        return False
    return not shared or max(term.size for term in terms) <= LARGEST_CODE or letters <= {"b", "B"}


def _without_mark(affixes: Affixes, measure: Measure) -> Affixes:
    """Return a cell's affixes with its mark dropped, or taken as its unit if the column has no sides."""
    if measure.credit or measure.debit:
        return measure.split_side(affixes)[1]
    return replace(affixes, mark="", unit=affixes.unit or affixes.mark)


def _with_currency(measure: Measure, terms: list[Term]) -> Measure:
    currencies = _by_count([term.affixes.currency for term in terms])
    if not currencies:
        return measure
    example = next(term for term in terms if term.affixes.currency == currencies[0])
    return replace(measure, currency=currencies[0], currency_first=currencies[0] in example.prefix)


def _with_sides(measure: Measure, terms: list[Term], name: str) -> Measure:
    """Add the debit and credit marks.

    Debits are negative, unless the unmarked amounts are the debits: unmarked amounts always keep their sign.
    """
    marks = _by_count([term.affixes.mark for term in terms])
    seen_units = {term.affixes.unit for term in terms} - {""}
    unmarked = sum(bool(term.size) and not (term.affixes.mark or term.affixes.unit) for term in terms)
    with_cents = sum(bool(re.search(r"[.,]\d\d$", term.digits)) for term in terms) > 0.9 * len(terms)
    is_money = bool(measure.currency) or has_word(name, _MONEY_NAMES)
    may_be_money = is_money or with_cents or unmarked > UNMARKED_SHARE * len(terms)
    may_be_money &= not has_word(name, _NOT_MONEY_NAMES)

    credit, debit = (next((mark for mark in marks if side_of(mark) == side), "") for side in (CREDIT, DEBIT))
    sides = {side_of(mark) for mark in marks}
    is_doubtful = len(sides) == 1 and all(mark in _DOUBTFUL_MARKS for mark in marks)
    for letters in _LETTER_MARKS if seen_units and not marks else ():
        if seen_units <= set(letters) and (is_money or (may_be_money and len(seen_units) == 2)):
            credit, debit = letters
            sides = {CREDIT if letter == credit else DEBIT for letter in seen_units}
    if not sides or (is_doubtful and (seen_units or not may_be_money)):
        return measure

    unmarked_are_debits = sides == {CREDIT} and unmarked > 0
    may_be_decibels = sides == {DEBIT} and is_doubtful and not unmarked  # so they keep their sign
    negative_side = CREDIT if unmarked_are_debits or may_be_decibels else DEBIT
    return replace(measure, credit=credit, debit=debit, negative_side=negative_side)


def _with_unit(measure: Measure, terms: list[Term], name: str) -> Measure:
    """Add the commonest unit, and the quantities that it may measure."""
    seen = _by_count([term.affixes.unit for term in terms])
    if not seen:
        return measure
    unit = seen[0]
    spaced = next(term for term in terms if term.affixes.unit == unit).suffix.startswith(" ")
    is_money = bool(measure.currency or measure.credit or measure.debit)
    quantities = _likeliest_quantities(terms, unit, name, spaced=spaced, is_money=is_money)

    bare = sum(not term.affixes.unit for term in terms)
    counts_ones = units.counts_ones(quantities[0])
    mostly_bare = 2 * bare > len(terms)
    if mostly_bare and not counts_ones:  # nothing says what unit the bare numbers are in, so none is converted
        return replace(measure, quantities=[units.OTHER]) if measure.unit_conversion(unit) else measure
    if mostly_bare and quantities[0] == units.SHARE:
        return measure
    if bare > (1 - STRAY_SHARE) * len(terms) and quantities[0] in measure.quantities:
        return measure
    shown = [one for one in seen if units.ratio(quantities[0], one, unit) and not one.endswith(".")] or [unit]
    if quantities[0] == units.TEMPERATURE:
        shown = [unit]
    elif counts_ones and quantities[0] != units.SHARE:
        shown = ["", *shown]
    return replace(measure, unit=unit, quantities=quantities, shown_units=shown[:MOST_SHOWN_UNITS], spaced=spaced)


def _likeliest_quantities(terms: list[Term], unit: str, name: str, *, spaced: bool, is_money: bool) -> list[str]:
    """Return the quantities that `unit` may measure in this column, the likeliest first."""
    if is_money and units.ratio(units.MAGNITUDE, unit, ""):
        return [units.MAGNITUDE]
    quantities = _best_fitting(terms, unit, name, spaced=spaced)
    named = [quantity for quantity in quantities if _is_named_for(name, quantity)]
    quantities = named or _by_custom(quantities, terms, unit, spaced=spaced) or quantities

    seen = {term.affixes.unit for term in terms} - {""}
    miswritten = {quantity: sum(quantity not in units.quantities_of(one) for one in seen) for quantity in quantities}
    quantities.sort(key=miswritten.__getitem__)
    if _counts_to_1024(terms):
        quantities.sort(key=lambda quantity: quantity.split("/")[0] not in (units.BINARY_SIZE, units.SHORT_SIZE))
    return quantities


def _best_fitting(terms: list[Term], unit: str, name: str, *, spaced: bool) -> list[str]:
    """Return the quantities of `unit` that read the most terms and spread their values least."""
    as_written = units.quantities_of(unit)
    candidates = dict.fromkeys([*as_written, *units.quantities_of(unit, any_case=True)])
    readings = {quantity: _log_sizes(terms, quantity, unit) for quantity in candidates}
    most = max(len(logs) for logs in readings.values())
    fullest = [quantity for quantity, logs in readings.items() if len(logs) == most]
    if unit.lower() in _MULTIPLIERS_OF_MONEY or (spaced and unit == "m"):
        fullest = [quantity for quantity in fullest if quantity != units.MAGNITUDE] or fullest

    def is_usual(quantity: str) -> bool:
        if _is_named_for(name, quantity) or (spaced and _SPACED_UNITS.get(unit) == quantity):
            return True
        return quantity in as_written and (spaced or unit not in _MULTIPLIERS or units.counts_ones(quantity))

    usual = [quantity for quantity in fullest if is_usual(quantity)] or fullest
    spreads = {quantity: float(np.std(readings[quantity] or [0])) for quantity in usual}
    widest = WIDER * min(spreads.values()) + SLACK
    return [quantity for quantity, spread in spreads.items() if spread <= widest]


def _by_custom(quantities: list[str], terms: list[Term], unit: str, *, spaced: bool) -> list[str]:
    """Return those of `quantities` for which people write `unit` as these terms do."""
    if spaced and unit in _SPACED_UNITS:
        return [quantity for quantity in quantities if quantity == _SPACED_UNITS[unit]]
    if unit in ("B", "b") and any(term.size % 1 for term in terms if term.affixes.unit == unit):
        return [quantity for quantity in quantities if quantity == units.MAGNITUDE]  # bytes are whole
    has_si_kilo = any(term.affixes.unit == "k" for term in terms)
    if units.SHORT_SIZE in quantities and units.MAGNITUDE not in quantities and not has_si_kilo:
        return [quantity for quantity in quantities if quantity != units.SI_NUMBER]  # as du and Java write M and G
    if unit == "m" or units.counts_ones(quantities[0]):
        return quantities
    return [quantity for quantity in quantities if quantity not in (units.MAGNITUDE, units.SI_NUMBER)]


def _log_sizes(terms: list[Term], quantity: str, unit: str) -> list[float]:
    """Return the logarithms of the sizes, other than 0, of the terms that `quantity` can read."""
    measure = Measure(unit, [quantity])
    conversions = {one: measure.unit_conversion(one) for one in {term.affixes.unit for term in terms}}
    scales = {one: float(conversion.scale) for one, conversion in conversions.items() if conversion}
    readable = [term for term in terms if term.size and term.affixes.unit in scales]
    return [float(np.log10(term.size) + np.log10(scales[term.affixes.unit])) for term in readable]


def _counts_to_1024(terms: list[Term]) -> bool:
    """Whether numbers in several units pass 1000 but never 1024, as those of a program with binary kilobytes do."""
    return len({term.affixes.unit for term in terms}) > 1 and 1000 < max(term.size for term in terms) <= 1024


def why_not_comparable(sample: pl.Series, mark: str | None) -> str | None:
    """Return a note if a column that is no one quantity holds amounts in several currencies or known units."""
    terms = _terms(split_numbers(unguarded(plain_text(sample))), mark)
    if len(terms) < 0.8 * len(sample) or _are_codes(terms, sample.name):
        return None
    currencies = _by_count([term.affixes.currency for term in terms])
    if len(currencies) > 1:
        return f"amounts in different currencies ({', '.join(currencies[:3])}), which cannot be compared"
    known = [
        unit for unit in _by_count([t.affixes.unit for t in terms]) if units.OTHER not in units.quantities_of(unit)
    ]
    if len(known) > 1:
        return f"numbers in units that cannot be converted to one ({', '.join(known[:3])})"
    return None
