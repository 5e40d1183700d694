"""The rule by which scores become alarms."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from offbeat.arrays import Bools, Floats, Ints
from offbeat.calibration import Calibration, check_rate, discoveries, discovery_cut, percent
from offbeat.errors import OffbeatError

if TYPE_CHECKING:
    from offbeat.model import Model


@dataclass(frozen=True)
class Rule:
    """Above a `threshold` that keeps to a false-alarm `rate`; or else by a false discovery rate."""

    rate: float
    threshold: float
    fdr: float | None = None
    cut: float | None = None  # the highest p-value that `fdr` flags, once all the parts of the data are counted

    @classmethod
    def of(cls, model: "Model", rate: float | None = None, fdr: float | None = None) -> "Rule":
        """The model's own, unless one of the rates is given."""
        if fdr is not None and rate is not None:
            raise OffbeatError("Give a false-alarm rate or a false discovery rate, not both.")
        if fdr is not None and model.schema.kind == "series":
            raise OffbeatError(
                "A series has no false discovery rate: a row's alarm would depend on later rows, and neighbouring "
                "rows are not independent. Use the false-alarm rate."
            )
        if rate is not None:
            return cls(check_rate(rate), model.calibration.threshold(rate))
        fdr = None if fdr is None else check_rate(fdr, "The false discovery rate")
        return cls(model.false_alarm_rate, model.threshold, fdr)

    def counted(self, counts: Ints) -> "Rule":
        """For data in parts, where `counts` say how many rows have each possible p-value, from the lowest."""
        assert self.fdr is not None
        return replace(self, cut=discovery_cut(np.arange(1, len(counts) + 1) / len(counts), counts, self.fdr))

    def flags(self, scores: Floats, p_values: Floats) -> Bools:
        """Which items are alarms."""
        if self.fdr is None:
            return scores > self.threshold
        return discoveries(p_values, self.fdr) if self.cut is None else p_values <= self.cut

    def describe(self, calibration: Calibration) -> str:
        """In words."""
        if self.fdr is None:
            return f"at a false-alarm rate of {percent(calibration.promised(self.rate))}"
        return f"at a false discovery rate of {percent(self.fdr)}"

    def notices(self, calibration: Calibration, alarms: int, rows: int) -> list[str]:
        """What to tell a user who got that many alarms."""
        said = [calibration.shift(alarms, rows, self.rate)]
        if self.fdr is None:
            said.append(calibration.shortfall(self.rate))
        elif not alarms:
            said.append(calibration.discovery_floor(rows, self.fdr))
        return list(filter(None, said))
