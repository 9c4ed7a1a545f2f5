"""A tree of code that is ready to run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct


class Side(Struct, frozen=True, kw_only=True):
    root: Path
    """The top of this side's tree."""
    cwd: Path
    """The user's working directory, within this side's tree."""
    suite_folder: Path
    checkout: Path
    """The user's own tree, whichever side this is."""
    python: Path
    env: Mapping[str, str]
    """Variables to lay over the agent's environment, so that its subprocesses run this side's code too."""
    imports: Mapping[str, Any]
    """JSON settings for `agentlens.worker.imports.ImportGuard`."""
