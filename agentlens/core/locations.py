"""Where AgentLens keeps its files, and for how long, unless told otherwise."""

import os
from pathlib import Path

FOLDER = ".agentlens"
DB, DB_VARIABLE = f"{FOLDER}/agentlens.db", "AGENTLENS_DB"
CACHE, CACHE_VARIABLE = f"{FOLDER}/cache", "AGENTLENS_CACHE_DIR"
CACHE_MAX_AGE_DAYS = 14


def default_db() -> str:
    return os.environ.get(DB_VARIABLE) or DB


def default_cache() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or CACHE)


def make_parent(path: Path) -> None:
    """Our own folder ignores itself in git."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.parent.name == FOLDER and not (ignore := path.parent / ".gitignore").exists():
        ignore.write_text("*\n")
