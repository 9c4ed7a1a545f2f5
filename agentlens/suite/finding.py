"""Which of a folder's files are suites."""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.core.text_files import read_text
from agentlens.core.values import as_text, meaning
from agentlens.suite.parsing.documents import read_top_mapping

SUFFIXES = (".yaml", ".yml", ".json")
_TELLING_KEY = re.compile(r"\b(agent|extends|cases)[\"']?\s*:", re.IGNORECASE)


def is_searched(folder: str) -> bool:
    return not folder.startswith(".") and folder not in ("node_modules", "site-packages")


def suite_files(folder: Path) -> Iterator[Path]:
    """At any depth, in the order of their names."""

    def refuse(error: OSError) -> None:
        raise UsageError(f"{error.filename}: {error.strerror}, so the suites in it cannot be found.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(filter(is_searched, folders))
        files = (Path(parent, name) for name in sorted(names) if name.lower().endswith(SUFFIXES))
        yield from (path for path in files if name_if_meant_as_suite(path))


def name_if_meant_as_suite(path: Path) -> str | None:
    """A file that may be a suite but does not load counts as one, so that its error shows and no typo hides it."""
    try:
        if not _TELLING_KEY.search(read_text(path)):
            return None
    except UsageError:  # Only data is in another encoding, or larger than any suite.
        return None if path.is_file() and os.access(path, os.R_OK) else path.stem
    try:
        keys, _ = read_top_mapping(path, "", only=())
    except UsageError:
        return None if re.match(r"(\s*(#.*|---)\n)*\s*(\[|- )", read_text(path)) else path.stem  # A list holds cases.
    names = [str(key).lower() for key in keys]
    has_agent = any(get_close_matches(key, names, cutoff=0.75) for key in ("agent", "extends"))
    if "agent" not in keys and not (has_agent and "cases" in keys):
        return None
    return path.stem if meaning(keys.get("name")) is None else as_text(keys["name"])
