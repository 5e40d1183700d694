"""Requests sorted by size into lanes with threads and memory of their own, so that large ones hold up no small one."""

import asyncio
import math
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from offbeat.serve.refusal import RefusalError

T = TypeVar("T")

#: Each lane's largest body in bytes, and its threads. Finer steps shorten waits, but more requests are scored at once.
LANES = [(8 << 10, 2), (64 << 10, 2), (512 << 10, 2), (4 << 20, 2), (math.inf, 1)]
LARGE = 64 << 10  # bytes, above which a body counts against its lane's budget
BUDGET = (
    32 << 20
)  # bytes of bodies that a lane holds until their answers are sent; more lets more clients upload at once
OVER_BUDGET = (
    2  # requests that may pass the budget, or else bodies that are half read could wait for each other forever
)
MOST_WAITING = 256  # requests that wait for a lane's memory; each costs the buffers of its connection
SWITCH_SECONDS = 0.0001  # a shorter turn with the GIL speeds up small requests, and slows down large ones


class _QuickSwitching:
    """Shortens Python's thread switch interval while any large request is in progress.

    A small request gives up the GIL hundreds of times, and beside a busy thread waits 5 ms each time to get it back.
    """

    def __init__(self) -> None:
        self._users = 0
        self._usual = sys.getswitchinterval()

    def start(self) -> None:
        if not self._users:
            self._usual = sys.getswitchinterval()
            sys.setswitchinterval(min(self._usual, SWITCH_SECONDS))
        self._users += 1

    def stop(self) -> None:
        self._users -= 1
        if not self._users:
            sys.setswitchinterval(self._usual)


_switching = _QuickSwitching()


class Lane:
    """The threads and the memory for requests of about one size."""

    def __init__(self, most_bytes: float, threads: int) -> None:
        self.most_bytes = most_bytes
        self.is_smallest = most_bytes == LANES[0][0]
        self._pools: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(threads))
        self._held: dict[Ticket, int] = {}
        self._over_budget: set[Ticket] = set()
        self._waiting: dict[Ticket, asyncio.Event] = {}

    async def run(self, stage: str, work: Callable[[], T]) -> T:
        """Do `work` in a thread. Each `stage` has its own, so that parsing never queues behind scoring."""
        return await asyncio.get_running_loop().run_in_executor(self._pools[stage], work)

    def _admits(self, ticket: "Ticket") -> bool:
        if ticket in self._over_budget or sum(self._held.values()) <= BUDGET:
            return True
        if len(self._over_budget) < OVER_BUDGET:
            self._over_budget.add(ticket)
            return True
        return False

    async def hold(self, ticket: "Ticket", size: int) -> None:
        """Count `size` bytes as all that `ticket` holds, and wait until it may read more."""
        self._held[ticket] = size
        if self._admits(ticket):
            return
        if len(self._waiting) >= MOST_WAITING:
            raise RefusalError(503, "Too many large requests are waiting. Try again later.", {"Retry-After": "10"})
        admitted = self._waiting[ticket] = asyncio.Event()
        await admitted.wait()

    def release(self, ticket: "Ticket") -> None:
        """Free what `ticket` holds, for those that have waited longest."""
        del self._held[ticket]
        self._over_budget.discard(ticket)
        self._waiting.pop(ticket, None)
        for waiter in list(self._waiting):
            if not self._admits(waiter):
                break
            self._waiting.pop(waiter).set()


class Lanes:
    """All the lanes of one service."""

    def __init__(self) -> None:
        self._lanes = [Lane(most_bytes, threads) for most_bytes, threads in LANES]

    def of_size(self, size: int) -> Lane:
        """Return the lane for a body of `size` bytes."""
        return next(lane for lane in self._lanes if size <= lane.most_bytes)


class Ticket:
    """One request's share of a lane's memory, from its first byte until its answer is sent.

    It counts the bytes that have arrived and not those declared, so a stalled client takes next to nothing.
    """

    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes
        self._lane: Lane | None = None

    async def hold(self, received: int, expected: int) -> None:
        """Wait until there is room to go on with a body of at least `expected` bytes, of which some are `received`."""
        if expected <= LARGE:
            return
        lane = self._lanes.of_size(expected)
        if lane is not self._lane:  # a body of undeclared length moves up as it grows
            self.release()
            self._lane = lane
            _switching.start()
        await lane.hold(self, received)

    def release(self) -> None:
        """Give the memory back."""
        if self._lane is not None:
            self._lane.release(self)
            self._lane = None
            _switching.stop()
