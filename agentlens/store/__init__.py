"""Experiments and their trials, in SQL."""

MARKED = "baseline"
"""The name that means a suite's marked baseline."""
