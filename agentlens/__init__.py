"""AgentLens: did this change make the agent worse, and where?"""

__version__ = "0.1.0"
