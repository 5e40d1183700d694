"""IDX, the array format of MNIST."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offbeat.errors import OffbeatError

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def is_idx(data: bytes) -> bool:
    """Whether `data` starts like an IDX file."""
    return len(data) > 3 and data[:2] == b"\0\0" and data[2] in _TYPES and 0 < data[3] < 5


def read_idx(data: bytes, source: object) -> NDArray[Any]:
    """The array in an uncompressed IDX file."""
    if not is_idx(data):
        raise OffbeatError(f"{source} is not an IDX file.")
    try:
        shape = np.frombuffer(data, ">u4", data[3], 4)
        return np.frombuffer(data, _TYPES[data[2]], offset=4 + shape.nbytes).reshape(shape.tolist())
    except ValueError:
        raise OffbeatError(f"{source} is a damaged or incomplete IDX file: its size does not fit its header.") from None
