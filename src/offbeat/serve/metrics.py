"""The service's figures, for Prometheus."""

from collections import deque

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from offbeat.arrays import Bools

RECENT = 1000  # rows, over which the live alarm rate is taken


class Metrics:
    """In a registry of their own, so that several services can share a process."""

    def __init__(self, promised_rate: float) -> None:
        own = self._registry = CollectorRegistry()
        self._recent: deque[bool] = deque(maxlen=RECENT)
        self._requests = Counter("offbeat_requests", "Requests to /detect, by status.", ["status"], registry=own)
        self._seconds = Histogram("offbeat_request_seconds", "Time to answer /detect.", registry=own)
        self._rows = Counter("offbeat_rows", "Rows or pictures scored.", registry=own)
        self._alarms = Counter("offbeat_alarms", "Rows or pictures flagged.", registry=own)
        live = Gauge("offbeat_alarm_rate", f"The share flagged among the last {RECENT} rows.", registry=own)
        live.set_function(lambda: sum(self._recent) / max(len(self._recent), 1))
        Gauge("offbeat_promised_rate", "The share of normal rows that should be flagged.", registry=own).set(
            promised_rate
        )
        ProcessCollector(registry=own)

    def scored(self, flags: Bools) -> None:
        """Count a request's rows."""
        self._rows.inc(len(flags))
        self._alarms.inc(int(np.count_nonzero(flags)))
        self._recent.extend(flags[-RECENT:].tolist())

    def answered(self, status: int, seconds: float) -> None:
        """Count a request."""
        self._requests.labels(status).inc()
        self._seconds.observe(seconds)

    def text(self) -> bytes:
        """In Prometheus' format."""
        return generate_latest(self._registry)
