"""Runs in the agent's interpreter: Python 3.9 or later, standard library only."""
