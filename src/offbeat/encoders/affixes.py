"""What stands before and after the digits of a number: its sign, a currency, a debit or credit mark, and a unit."""

import re
from dataclasses import dataclass
from functools import lru_cache

from offbeat.encoders import units

CREDIT, DEBIT = "credit", "debit"
SIDES = dict.fromkeys(["cr", "credit"], CREDIT) | dict.fromkeys(["dr", "db", "debit"], DEBIT)

#: The codes that each sign may stand for.
_SIGNS = {
    "$": "USD", "US$": "USD", "€": "EUR", "euro": "EUR", "euros": "EUR", "£": "GBP", "¥": "JPY CNY", "円": "JPY",
    "元": "CNY", "RMB": "CNY", "₹": "INR", "Rs": "INR PKR LKR NPR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "₪": "ILS",
    "₫": "VND", "฿": "THB", "₦": "NGN", "₴": "UAH", "₱": "PHP", "R$": "BRL", "A$": "AUD", "AU$": "AUD", "C$": "CAD",
    "CA$": "CAD", "NZ$": "NZD", "HK$": "HKD", "S$": "SGD", "MX$": "MXN", "NT$": "TWD", "kr": "SEK NOK DKK ISK",
    "zł": "PLN", "Kč": "CZK", "Fr": "CHF", "SFr": "CHF", "Rp": "IDR", "RM": "MYR", "lei": "RON",
}  # fmt: skip
_CODES_WITHOUT_SIGN = (
    "AED ARS BDT BGN BHD BOB BYN CLP COP CRC DOP DZD EGP ETB GEL GHS GTQ HUF IQD IRR JMD JOD KES KWD KZT LBP MAD MUR "
    "OMR PEN PYG QAR RSD SAR TND TZS UGX UYU UZS XAF XOF ZAR ZMW BTC ETH"
)
_CODES = {code.lower(): {code} for code in " ".join([_CODES_WITHOUT_SIGN, *_SIGNS.values()]).split()}
_CODES |= {sign.lower(): set(codes.split()) for sign, codes in _SIGNS.items()}

_LETTER = r"[^\W\d]"
_LETTERED = "|".join(re.escape(name) for name in sorted(_CODES, key=len, reverse=True) if name[0].isalpha())
_SYMBOLS = "".join(name for name in _CODES if not name[0].isalpha())
_CURRENCY = rf"(?i:(?<!{_LETTER})(?:{_LETTERED})(?!{_LETTER})\.?)|(?<=[kKM])(?:EUR|USD|GBP|CHF|SEK)\b|[{_SYMBOLS}]"
_MARK = rf"(?<![\w/%])(?!dB)(?i:{'|'.join(SIDES)})(?![\w/])\.?"
_UNKNOWN_UNIT = r"[^\d\s()+.,:-][^\d\s()-]{0,7}[23]?"
_SIGN_PAIRS = {("", ""), ("+", ""), ("", "+"), ("-", ""), ("", "-"), ("(", ")"), ("(-", ")"), ("+-", "")}


@dataclass(frozen=True)
class Affixes:
    """The parts around a number's digits, each as it is written."""

    negative: bool = False
    currency: str = ""
    mark: str = ""  # looks like a debit or credit mark; in some columns it is a unit
    unit: str = ""


def _take(pattern: str, text: str) -> tuple[str, str]:
    """Return the first match of `pattern`, and the text without it."""
    match = re.search(pattern, text)
    if match is None:
        return "", text
    return match[0], f"{text[: match.start()]} {text[match.end() :]}"


@lru_cache(maxsize=4096)
def parse_affixes(prefix: str, suffix: str) -> Affixes | None:
    """Return the parts of the text around a number's digits, or None if a number cannot have that text.

    >>> parse_affixes("(USD ", "bn) Dr.")
    Affixes(negative=True, currency='USD', mark='Dr.', unit='bn')
    """
    suffix = re.sub(rf"\(({_MARK})\)", r" \1", suffix)
    mark_before, prefix = _take(_MARK, prefix)
    mark_after, suffix = _take(_MARK, suffix)
    currency_before, prefix = _take(_CURRENCY, prefix)
    currency_after, suffix = _take(_CURRENCY, suffix)
    unit = suffix.strip(" +-)").replace(" /", "/").replace("/ ", "/")
    signs = prefix.replace(" ", ""), "".join(re.findall(r"[-+)]", suffix))

    known = units.quantities_of(unit) != (units.OTHER,) and not re.search(r"[-+()]", unit)
    if not (known and unit.count(" ") < 2) and not re.fullmatch(_UNKNOWN_UNIT, unit):
        return None
    if signs not in _SIGN_PAIRS or (mark_before and mark_after) or not unit.isprintable():
        return None
    sign, currency = sorted([currency_before, currency_after], key=len)
    if sign and sign != "$" and not is_same_currency(sign, currency):  # in $12 CAD, the code says which dollar
        return None
    return Affixes(bool({"-", "("} & set("".join(signs))), currency, mark_before or mark_after, unit)


def side_of(mark: str) -> str | None:
    """Return `CREDIT` or `DEBIT` for a mark such as "Cr.", and None for other text."""
    return SIDES.get(mark.lower().removesuffix("."))


def is_same_currency(currency: str, other: str) -> bool:
    """Whether two signs or codes can stand for one currency, as € and EUR do."""
    codes, other_codes = (_CODES.get(name.lower().removesuffix("."), set()) for name in (currency, other))
    return bool(codes & other_codes)
