"""Users' text, made fit to show to people."""

import re

# C0 and C1 controls, the marks that reorder text, and the separators of lines and paragraphs.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def printable(text: object, keep: str = "") -> str:
    r"""Spell out the control characters, but for those in `keep`, so that the text cannot steer a terminal.

    >>> print(printable("\x1b[2J"))
    \x1b[2J
    """

    def spelt(found: re.Match[str]) -> str:
        return found[0] if found[0] in keep else ascii(found[0])[1:-1]

    return _CONTROL.sub(spelt, str(text))


def shortened(text: object, most: int) -> str:
    """Cut the text to at most `most` characters, by leaving out its middle.

    >>> shortened("abcdefghijklmnopqrstuvwxyz", 9)
    'abc...xyz'
    """
    whole = str(text)
    if len(whole) <= most:
        return whole
    kept = (most - len("...")) // 2
    return f"{whole[:kept]}...{whole[-kept:]}"
