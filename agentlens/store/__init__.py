"""Experiments and their trials, in SQL."""
