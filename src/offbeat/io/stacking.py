"""Frames whose columns and types differ, as one frame."""

import polars as pl

from offbeat.errors import OffbeatError


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One below the other. A column whose type differs between them takes one that holds all its values."""
    try:
        return pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise OffbeatError(f"The parts of the data have columns of types that do not go together: {error}") from error
