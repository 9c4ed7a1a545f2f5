"""Writing cases that were found or generated."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agentlens.core.errors import UsageError
from agentlens.core.values import encode_written


def require_free(path: Path) -> None:
    """Asked before any run is paid for."""
    if path.exists():
        raise UsageError(f"{path} would be overwritten. Name another file.")


def cases_as_yaml(cases: Iterable[Mapping[str, Any]], indent: str = "") -> str:
    """Each value as JSON, which YAML reads back as it was."""

    def literal(value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False, default=encode_written)
        return "".join(each if each.isprintable() or ord(each) > 0xFFFF else f"\\u{ord(each):04x}" for each in text)

    lines = (
        f"{indent}{' ' if place else '-'} {key}: {literal(value)}\n"
        for case in cases
        for place, (key, value) in enumerate(case.items())
    )
    return "".join(lines)


def suite_as_yaml(path: Path, parent: Path, cases: Iterable[Mapping[str, Any]]) -> str:
    extends = json.dumps(os.path.relpath(parent, path.resolve().parent))
    heading = (
        "# Failures that `agentlens explore` found. The other suite's agent runs them, and its properties judge them."
    )
    return f"{heading}\nextends: {extends}\ncases:\n{cases_as_yaml(cases, '  ')}"
