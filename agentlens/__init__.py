"""AgentLens: did this change make the agent worse, and where?

This module also loads in the agent's own interpreter, so it needs only the standard library.
"""

from agentlens.worker.recording import agent, record_usage, tool

__all__ = ["agent", "record_usage", "tool"]
__version__ = "0.1.0"
