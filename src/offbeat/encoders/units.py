"""Units of measurement: the quantities that a unit may belong to, and its size within each.

A quantity's table gives each of its units an exact size. One spelling can be in several tables, as `m` is in those of
length, duration and magnitude. A unit with a slash, such as `MB/s`, belongs to a quantity named like "size/duration".
"""

import re
from fractions import Fraction
from functools import cache, lru_cache

Sizes = dict[str, Fraction]

DURATION, LENGTH, TEMPERATURE = "duration", "length", "temperature"
MAGNITUDE, SHARE, SI_NUMBER = "magnitude", "share", "SI number"
SIZE, BINARY_SIZE, CASELESS_SIZE = "size", "binary size", "caseless size"
SHORT_SIZE, KUBERNETES_SIZE = "short size", "Kubernetes size"
SIZES = (SIZE, BINARY_SIZE, CASELESS_SIZE, SHORT_SIZE, KUBERNETES_SIZE)
OTHER = "other"  # a unit that no table has, which is equal only to itself

_SI_POWERS = {"p": -12, "n": -9, "\u03bc": -6, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12}
_SI_UNITS = "V A VA var Ah Hz N Nm eV Bq lm lx"  # those that need no table of their own
_SMALL_SI_UNITS = "H F S T M mol Sv Gy"  # with no prefix above one, since MS and MM mean something else
_ZERO_POINTS = {"c": Fraction("273.15"), "f": Fraction("459.67")}  # of a temperature scale, in its own degrees
_RATES = {"mph": "mi/h", "kph": "km/h", "kmh": "km/h", "lpm": "L/min", "gpm": "gal/min"}


def _sizes(sizes: dict[str, int | str]) -> Sizes:
    """Return a table from entries like {"s sec": 1}. An underscore stands for a space within a unit."""
    return {unit.replace("_", " "): Fraction(size) for units, size in sizes.items() for unit in units.split()}


def _prefixed(symbols: str, size: int | str = 1, prefixes: str = "pn\u03bcumkMGT") -> Sizes:
    """Return a table of the `symbols`, alone and after each of the SI `prefixes`."""
    return {
        prefix + symbol: Fraction(size) * Fraction(10) ** _SI_POWERS[prefix]
        for symbol in symbols.split() or [""]
        for prefix in ["", *prefixes]
    }


def _data_sizes(kilobyte: int, *, lower_case_bits: bool = True, letter: int | None = None) -> Sizes:
    """Return a table in bytes. `letter` is the size of a lone K; with it, a bare number counts bytes."""
    bit = Fraction(1, 8)
    table = _sizes({"B byte": 1, "bit": "1/8"})
    table["b"] = bit if lower_case_bits else Fraction(1)
    words = ("kilo", "mega", "giga", "tera", "peta")
    for power, (prefix, word) in enumerate(zip("KMGTP", words, strict=True), 1):
        table |= _sizes({f"{prefix}B {word}byte {prefix}Byte": kilobyte**power, f"{prefix}iB": 1024**power})
        table[f"{prefix}bit"] = table[f"{word}bit"] = bit * 1000**power
        table[f"{prefix}ibit"] = bit * 1024**power
        table[f"{prefix}b"] = bit * 1000**power if lower_case_bits else table[f"{prefix}B"]
        if not lower_case_bits:
            table[f"{prefix.lower()}b"] = table[f"{prefix}B"]
        if letter and prefix != "P":
            table[prefix] = Fraction(letter**power)
        if letter == 1000:
            table[f"{prefix}i"] = Fraction(1024**power)
    table |= {"kB": table["KB"], "kb": table["Kb"]}
    return table | {"": Fraction(1)} if letter else table


@cache
def _tables() -> dict[str, Sizes]:
    """Return every quantity's table. Where nothing else decides between quantities, the earlier one is taken."""
    durations: dict[str, int | str] = {
        "nanosecond": "1e-9", "microsecond": "1e-6", "millisecond": "1e-3", "second": 1, "m min mn minute": 60,
        "h hr hour": 3600, "d day": 86_400, "w wk week": 604_800, "mo month": 2_629_800, "y yr year": 31_557_600,
    }  # fmt: skip
    lengths: dict[str, int | str] = {
        "millimeter millimetre": "1e-3", "cm centimeter centimetre": "0.01", "dm": "0.1", "meter metre": 1,
        "kilometer kilometre": 1000, 'in inch inches "': "0.0254", "ft foot feet '": "0.3048", "yd yard": "0.9144",
        "mi mile": "1609.344", "nmi": 1852,
    }  # fmt: skip
    masses: dict[str, int | str] = {
        "mcg": "1e-6", "milligram": "1e-3", "gram gramme": 1, "kilo kilogram": 1000, "t tonne": 10**6, "kt": 10**9,
        "oz ounce": "28.349523125", "lb pound": "453.59237", "st stone": "6350.29318",
    }  # fmt: skip
    volumes: dict[str, int | str] = {  # the gallon and the fluid ounce are those of the United States
        "milliliter millilitre cc cm3": "1e-3", "cl cL": "0.01", "dl dL": "0.1", "liter litre ltr dm3": 1, "hl hL": 100,
        "m3": 1000, "gal gallon": "3.785411784", "fl_oz floz": "0.0295735295625", "ft3": "28.316846592",
    }  # fmt: skip
    areas: dict[str, int | str] = {
        "mm2": "1e-6", "cm2": "1e-4", "m2 sqm sq_m": 1, "ha": 10**4, "km2": 10**6, "ft2 sqft sq_ft": "0.09290304",
        "acre": "4046.8564224",
    }  # fmt: skip
    magnitudes: dict[str, int | str] = {
        "k K thousand tsd": 10**3, "L lakh lac": 10**5, "m M mn mm MM mio mln million": 10**6, "Cr crore": 10**7,
        "b B bn bln mrd billion": 10**9, "T tn trn trillion": 10**12,
    }  # fmt: skip
    pressures: dict[str, int | str] = {"hPa": 100, "atm": 101_325, "psi": "6894.757293168", "mmHg": "133.322387415"}
    one = {"": Fraction(1)}
    return {
        LENGTH: _prefixed("m", prefixes="n\u03bcumk") | _sizes(lengths),
        DURATION: _prefixed("s sec", prefixes="n\u03bcum") | _sizes(durations),
        "mass": _prefixed("g", prefixes="pn\u03bcumk") | _sizes(masses),
        "volume": _prefixed("l L", prefixes="n\u03bcumk") | _sizes(volumes),
        "area": _sizes(areas),
        SIZE: _data_sizes(1000),
        BINARY_SIZE: _data_sizes(1024),
        CASELESS_SIZE: _data_sizes(1024, lower_case_bits=False),
        "chromium": _sizes({"Cr": 1}),
        MAGNITUDE: one | _sizes(magnitudes),
        SHARE: one | _sizes({"% percent pct": "0.01", "\u2030": "1e-3"}),
        SI_NUMBER: _prefixed("", prefixes="n\u03bcumkMGT"),
        SHORT_SIZE: _data_sizes(1024, letter=1024),
        KUBERNETES_SIZE: _data_sizes(1000, letter=1000),
        TEMPERATURE: _sizes({"K kelvin °C °_C oC C degC celsius": 1, "°F °_F oF F degF fahrenheit": "5/9"}),
        "power": _prefixed("W") | _sizes({"watt": 1, "kilowatt": 1000}),
        "energy": _prefixed("J") | _prefixed("Wh", 3600) | _prefixed("cal", "4.184", "k"),
        "pressure": _prefixed("Pa") | _prefixed("bar", 10**5, "mk") | _sizes(pressures),
        "resistance": _prefixed("\u03a9 ohm Ohm"),
        "trace": _sizes({"ppm": 1, "ppb": "1e-3"}),
        **{symbol: _prefixed(symbol) for symbol in _SI_UNITS.split()},
        **{symbol: _prefixed(symbol, prefixes="pn\u03bcum") for symbol in _SMALL_SI_UNITS.split()},
    }


def _singular(unit: str) -> str:
    """Return a unit without a closing dot or the s of a plural, such as "hr" for "hrs."."""
    return re.sub(r"(?<=[^\W\d]{2})[sS]$", "", unit.removesuffix("."))


def _with_slash(unit: str) -> str:
    """Return a rate such as Mbps or mph as a unit with a slash, and any other unit as it is."""
    if rate := re.fullmatch(r"([kKmMgGtT]?i?)(bps|BPS|Bps)", unit):
        return rate[1].upper().replace("I", "i") + ("B/s" if rate[2] == "Bps" else "bit/s")
    return _RATES.get(unit.lower(), unit)


def _simple_size(quantity: str, unit: str, *, any_case: bool) -> Fraction | None:
    table = _tables().get(quantity, {})
    spellings = [unit, _singular(unit)]
    for spelling in spellings:
        if spelling in table:
            return table[spelling]
    if not any_case or re.fullmatch("M[a-z]", unit):  # Mg may be a megagram
        return None
    for spelling in spellings:
        sizes = {size for known, size in table.items() if known.lower() == spelling.lower()}
        if len(sizes) == 1:  # so KW is kW, while mw is neither mW nor MW
            return sizes.pop()
    return None


def is_same_unit(unit: str, other: str) -> bool:
    """Whether two units differ only in letter case or number. The m of milli is never the M of mega."""
    milli_and_mega = {unit[:1], other[:1]} == {"m", "M"} and unit[1:] == other[1:] and unit[1:2].isupper()
    return _singular(unit).lower() == _singular(other).lower() and not milli_and_mega


def _simple_ratio(quantity: str, unit: str, target: str) -> Fraction | None:
    size = _simple_size(quantity, unit, any_case=True)
    target_size = _simple_size(quantity, target, any_case=True)
    if size is not None and target_size is not None:
        return size / target_size
    return Fraction(1) if quantity == OTHER and is_same_unit(unit, target) else None


@lru_cache(maxsize=4096)
def ratio(quantity: str, unit: str, target: str) -> Fraction | None:
    """Return how many `target` one `unit` is, or None unless both are units of `quantity`.

    >>> ratio("duration", "m", "s"), ratio("size/duration", "Mbps", "kB/s"), ratio("length", "m", "s")
    (Fraction(60, 1), Fraction(125, 1), None)
    """
    if "/" not in quantity:
        return _simple_ratio(quantity, unit, target)
    units, targets = _with_slash(unit).split("/"), _with_slash(target).split("/")
    if len(units) != 2 or len(targets) != 2:
        return None
    above, below = map(_simple_ratio, quantity.split("/"), units, targets)
    return above / below if above and below else None


def zero_point(quantity: str, unit: str) -> Fraction:
    """Return how far the zero of `unit` lies above true zero, in that unit. Only temperature scales have one."""
    scale = re.sub(r"^(° ?|o|deg)", "", unit.lower())[:1]
    return _ZERO_POINTS.get(scale, Fraction(0)) if quantity == TEMPERATURE else Fraction(0)


def counts_ones(quantity: str) -> bool:
    """Whether a bare number has a size of its own in `quantity`, as 950 has beside 1.2k."""
    return "" in _tables().get(quantity, {})


@lru_cache(maxsize=4096)
def quantities_of(unit: str, *, any_case: bool = False) -> tuple[str, ...]:
    """Return the quantities that have `unit`. Without `any_case`, letter case counts if some has it as it is written.

    >>> quantities_of("m"), quantities_of("KG"), quantities_of("rpm")
    (('length', 'duration', 'magnitude', 'SI number'), ('mass',), ('other',))
    """
    parts = _with_slash(unit).split("/")
    if len(parts) == 2:
        return tuple(f"{above}/{below}" for above in quantities_of(parts[0]) for below in quantities_of(parts[1]))
    found = tuple(name for name in _tables() if _simple_size(name, unit, any_case=any_case) is not None)
    return found or ((OTHER,) if any_case else quantities_of(unit, any_case=True))
