"""Which of a folder's files are suites."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.core.locations import is_report
from agentlens.core.text_files import MAX_FILE_BYTES
from agentlens.core.values import as_text, meaning
from agentlens.suite.parsing.documents import read_top_mapping

SUFFIXES = (".yaml", ".yml", ".json")
_AGENT = re.compile(rb"\b(agent|extends)[\"']?\s*:", re.IGNORECASE)
_CASES = re.compile(rb"\bcases[\"']?\s*:")
_LIST = re.compile(rb"(\s|#.*\n|---)*+(\[|- )")


def is_searched(folder: str) -> bool:
    return not folder.startswith(".") and folder not in ("node_modules", "site-packages")


def data_files(folder: Path) -> Iterator[Path]:
    """The YAML and JSON files at any depth, in the order of their names."""

    def refuse(error: OSError) -> None:
        raise UsageError(f"{error.filename}: {error.strerror}, so the suites in it cannot be found.")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = sorted(name for name in folders if is_searched(name) and Path(parent, name).resolve() not in seen)
        yield from (Path(parent, name) for name in sorted(names) if name.lower().endswith(SUFFIXES))


def name_if_meant_as_suite(path: Path) -> str | None:
    """A file that may be a suite but does not load counts as one, so that its error shows and no typo hides it."""
    try:
        text = _roughly(path)
    except OSError:
        return path.stem
    if _LIST.match(text) or not (_AGENT.search(text) or _CASES.search(text)):
        return None
    try:
        keys, _ = read_top_mapping(path, "", only=())
    except UsageError:
        return path.stem if _AGENT.search(text) else None
    names = [str(key).lower() for key in keys]
    has_agent = any(get_close_matches(key, names, cutoff=0.75) for key in ("agent", "extends"))
    if "agent" not in keys and not (has_agent and "cases" in keys):
        return None
    return path.stem if meaning(keys.get("name")) is None else as_text(keys["name"])


def has_cases(path: Path) -> bool:
    """Under that key, as a suite has them. A report's do not count."""
    with suppress(OSError, UsageError):
        return (
            bool(_CASES.search(_roughly(path))) and not is_report(path) and "cases" in read_top_mapping(path, "", ())[0]
        )
    return False


def _roughly(path: Path) -> bytes:
    """Enough to find a key by, in any encoding."""
    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES).replace(b"\0", b"")
