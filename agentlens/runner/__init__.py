"""Trials to workers: processes, pools, timeouts and budgets."""
