"""Plots, and one self-contained page, for what `examine`, `survey`, `evaluate` and `compare` return."""

from offbeat.report import plots
from offbeat.report.overlays import save_maps
from offbeat.report.page import render, save
from offbeat.report.timelines import series

__all__ = ["plots", "render", "save", "save_maps", "series"]
