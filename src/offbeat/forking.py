"""Forked processes. A fork keeps a library's thread pool but none of its threads, and work sent to it never ends."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from offbeat.errors import OffbeatError

_POLARS_POOLS = r"polars-\d|tokio|async-executor"  # how the names of their threads start


@dataclass
class _Pools:
    """What is known of the thread pools of this process, and of those that it was forked from."""

    polars_started: bool = False
    polars_lost: bool = False
    torch_lost: bool = False


_pools = _Pools()


def _before_fork() -> None:
    """Notice if other code has started Polars' pools. Only Linux shows that."""
    if "polars" in sys.modules and not _pools.polars_started:
        for name in Path("/proc/self/task").glob("*/comm"):
            with suppress(OSError):  # the thread has just ended
                _pools.polars_started |= bool(re.match(_POLARS_POOLS, name.read_text()))


def _in_child() -> None:
    _pools.polars_lost = _pools.polars_started
    _pools.torch_lost = "torch" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def claim_polars() -> None:
    """Call before work on tables. Raises `OffbeatError` where Polars would hang, as it cannot restart its threads."""
    if _pools.polars_lost:
        raise OffbeatError(
            "This process was forked after its parent had used Polars, directly or through Offbeat, and Polars would "
            'hang here. Start workers with multiprocessing.get_context("spawn"), or use threads. To fork, do so '
            "before the first fit or detect; offbeat.load may come first."
        )
    _pools.polars_started = True


def claim_torch() -> None:
    """Call before a detector works. After a fork, PyTorch hangs unless it keeps to one thread."""
    if _pools.torch_lost:
        _pools.torch_lost = False
        sys.modules["torch"].set_num_threads(1)
