"""Runs the parts of a promptfoo project that AgentLens has no built-in form for.

`agentlens import promptfoo` copies this package next to the suite. It needs only Python 3.9, and `node` for JavaScript.
"""

from .agent import run
from .assertions import check

__all__ = ["check", "run"]
