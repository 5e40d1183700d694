"""What a run of batches found, in little memory."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from offbeat.calibration import Calibration
from offbeat.deciding import Rule
from offbeat.detection import Detection, verdict
from offbeat.incidents import MOST_SENSORS, bridge
from offbeat.sensors import SeriesExplainer

KEPT, MOST_NOTICES = 10, 12


@dataclass
class Tally:
    """Counts, the top alarms, and for a series the strongest incidents, which may span batches."""

    calibration: Calibration
    rule: Rule
    rows: int = 0
    alarms: int = 0
    top: list[tuple[str, float, float | None, bool, str]] = field(default_factory=list)  # name, score, p, flag, reason
    incident_count: int = 0
    _incidents: list[dict[str, Any]] = field(default_factory=list)
    _latest: dict[int | str, tuple[int, dict[str, Any]]] = field(default_factory=dict)  # rows since each machine's last
    _notices: dict[str, None] = field(default_factory=dict)

    def add(self, found: Detection) -> None:
        """Count the next batch."""
        self.rows += len(found.scores)
        self.alarms += int(found.flagged.sum())
        self.top = sorted([*self.top, *found.named_top(KEPT)], key=lambda line: -line[1])[:KEPT]
        if len(self._notices) < MOST_NOTICES:
            self._notices |= dict.fromkeys(found.input_notices)
        if isinstance(found.explainer, SeriesExplainer):
            self._merge(found, bridge(found.explainer.schema))

    def _merge(self, found: Detection, bridged: int) -> None:
        line = found.cells.line
        sizes = np.bincount(line.groups[line.order], minlength=len(line.names))
        place = np.zeros(len(line.groups), np.int64)  # among its machine's rows in this batch
        place[line.order] = np.arange(len(line.order)) - np.repeat(sizes.cumsum() - sizes, sizes)
        touched = set()
        for one in found.incidents.iter_rows(named=True):
            start, name = one["start_row"], line.names[group := line.groups[one["start_row"]]]
            since, last = self._latest.get(name, (bridged + 1, one))
            between = since + place[start]
            if name not in touched and between <= bridged and line.runs[start] > between + 1:
                sensors = list(dict.fromkeys([*last["sensors"], *one["sensors"]]))[:MOST_SENSORS]
                peak = {
                    key: one[key] for key in ("peak", "peak_score", "reason") if one["peak_score"] > last["peak_score"]
                }
                last |= peak | {"end": one["end"], "sensors": sensors}
                self._incidents += [] if any(kept is last for kept in self._incidents) else [last]
            else:
                self.incident_count += 1
                self._incidents.append(last := one | {"number": self.incident_count})
            touched.add(name)
            self._latest[name] = int(sizes[group] - 1 - place[one["end_row"]]), last
        for name, size in zip(line.names, sizes.tolist(), strict=True):
            if name in self._latest and name not in touched:
                self._latest[name] = self._latest[name][0] + size, self._latest[name][1]
        self._incidents = sorted(self._incidents, key=lambda one: -one["peak_score"])[:KEPT]

    @property
    def incidents(self) -> list[dict[str, Any]]:
        """The strongest, in the order in which they began."""
        return sorted(self._incidents, key=lambda one: one["number"])

    def verdict(self) -> str:
        """The outcome in a sentence."""
        words = self.rule.describe(self.calibration)
        return verdict(self.alarms, self.rows, self.calibration.noun, words, self.incident_count)

    def notices(self) -> list[str]:
        """About the input, and about all the rows together."""
        return [*self._notices, *self.rule.notices(self.calibration, self.alarms, self.rows)]
