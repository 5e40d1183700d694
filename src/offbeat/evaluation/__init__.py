"""Judging and tuning models with labelled data."""
