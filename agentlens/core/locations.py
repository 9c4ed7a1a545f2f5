"""AgentLens's own files: where they are kept, for how long, and how to tell them from the user's."""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

FOLDER = ".agentlens"
DB, DB_VARIABLE = f"{FOLDER}/agentlens.db", "AGENTLENS_DB"
CACHE, CACHE_VARIABLE = f"{FOLDER}/cache", "AGENTLENS_CACHE_DIR"
CACHE_MAX_AGE_DAYS = 14

_REPORT_START = re.compile(
    rb'{\s*"(schema_version": ?\d+,\s*"(passed|culprits)|ranking": ?\[\s*{\s*"name|agentlens_archive)"'
    rb"|\xef\xbb\xbf((suite,)?case,status,baseline|rank,variant,experiment),"
    rb"|<!-- .* -->\s+### \S+ AgentLens"
    rb'|<\?xml .*\s+<testsuites name="AgentLens"'
    rb"|<!doctype html>[^\0]*? \xc2\xb7 AgentLens</title>"
)
_TEXT_REPORT_END = re.compile(
    rb"^((baseline|experiment) .*|\d+ (suite|variant)s?) \xc2\xb7 [\d,]+ cases?\b.*\n.*\n\Z", re.MULTILINE
)


def default_db() -> str:
    return os.environ.get(DB_VARIABLE) or DB


def default_cache() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or CACHE)


def make_parent(path: Path) -> None:
    """Our own folder ignores itself in git."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.parent.name == FOLDER and not (ignore := path.parent / ".gitignore").exists():
        ignore.write_text("*\n")


def private(path: str | Path, flags: int) -> int:
    """An `opener` for files that hold what agents were asked and said."""
    return os.open(path, flags, 0o600)


def is_report(path: Path) -> bool:
    """Whether AgentLens wrote this file: a report in any format, a ranking or an archive."""
    if not path.is_file():
        return False
    with suppress(OSError, EOFError, zlib.error), path.open("rb") as file:
        start = file.read(4000)
        if start.startswith(b"\x1f\x8b"):
            start = zlib.decompressobj(wbits=31).decompress(start, 100)
        file.seek(max(path.stat().st_size - 4000, 0))
        return bool(_REPORT_START.match(start) or _TEXT_REPORT_END.search(file.read()))
    return False


def is_output(path: Path) -> bool:
    """Whether a run leaves such a file behind: a report, a log, or a store."""
    database = Path(str(path).removesuffix("-wal").removesuffix("-shm"))
    if database.is_file():
        with suppress(OSError), database.open("rb") as file:
            start = file.read(4096)
            if start.startswith(b"SQLite format 3") and b"CREATE TABLE baselines" in start:
                return True
    return path.suffix == ".log" or is_report(path)
