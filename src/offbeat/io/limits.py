"""The limits that keep a small input from filling the memory."""

from offbeat.errors import OffbeatError

MOST_COLUMNS = 20_000

# Compressed data that is held whole may always take the free number of bytes. Beyond that it is refused if it has
# grown more than real data does. Higher values let in more files of nearly constant rows, and larger bombs.
FREE_UNPACKED, MOST_UNPACKING = 64 << 20, 100  # the bytes in a gzip file
FREE_JSON = 8 << 20  # likewise for one JSON value, which may take 25 times its text as Python objects
FREE_TABLE, MOST_TABLE_GROWTH = 400 << 20, 1000  # the rows of any file, as a table


def check_width(columns: int, source: object) -> None:
    """Refuse a table of more than `MOST_COLUMNS` columns."""
    if columns > MOST_COLUMNS:
        raise OffbeatError(f"{source} has {columns:,} columns, and {MOST_COLUMNS:,} is the limit.")


def check_unpacked(unpacked: int, packed: int, source: object, *, is_json: bool = False) -> None:
    """Refuse a gzip file of `packed` bytes that must be held whole, once too many bytes have come out of it."""
    free = FREE_JSON if is_json else FREE_UNPACKED
    if unpacked > max(free, MOST_UNPACKING * packed):
        raise OffbeatError(
            f"{source} unpacks to more than {free >> 20} MB and {MOST_UNPACKING} times its size, the limit. "
            "If you trust it, unpack it first."
        )


def check_growth(held: int, stored: int, source: object) -> None:
    """Refuse a file of `stored` bytes whose rows take too many bytes in memory."""
    if held > max(FREE_TABLE, MOST_TABLE_GROWTH * stored):
        raise OffbeatError(
            f"The rows of {source} take more than {FREE_TABLE >> 20} MB and {MOST_TABLE_GROWTH:,} times its size, the "
            "limit for what is held at once. If you trust it, load it into a data frame and give that."
        )
