"""Fitted maps from raw data to arrays."""
