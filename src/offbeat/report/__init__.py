"""Plots, and one self-contained page, for what `examine`, `survey`, `evaluate` and `compare` return."""

from offbeat.report import plots
from offbeat.report.page import render, save

__all__ = ["plots", "render", "save"]
