"""Writing cases that were found or generated."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agentlens.core.errors import UsageError
from agentlens.core.values import encode_written

_ONE_TO_A_LINE = ("history", "turns", "evaluators")


def require_free(path: Path) -> None:
    """Asked before any run is paid for."""
    if os.path.lexists(path):
        raise UsageError(f"{path} would be overwritten. Name another file.")


def _literal(value: Any) -> str:
    """JSON, which YAML reads back as it was."""
    text = json.dumps(value, ensure_ascii=False, default=encode_written)
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or ord(each) > 0xFFFF else f"\\u{ord(each):04x}" for each in text)


def _lines_of(key: str, value: Any) -> list[str]:
    """What is to be reviewed one by one gets a line each."""
    if key == "mocks" and value:
        return [f"{key}:", *(f"  {line}" for tool, mocks in value.items() for line in _listed(_literal(tool), mocks))]
    return _listed(key, value) if key in _ONE_TO_A_LINE and len(value) > 1 else [f"{key}: {_literal(value)}"]


def _listed(key: str, items: Iterable[Any]) -> list[str]:
    return [f"{key}:", *(f"  - {_literal(item)}" for item in items)]


def cases_as_yaml(cases: Iterable[Mapping[str, Any]], indent: str = "") -> str:
    lines = (
        f"{indent}{' ' if place else '-'} {line}\n"
        for case in cases
        for place, line in enumerate(line for key, value in case.items() for line in _lines_of(key, value))
    )
    return "".join(lines)


def as_file(path: Path, heading: str, settings: Mapping[str, Any], cases: Iterable[Mapping[str, Any]]) -> str:
    """A suite or a case file, in the format that its name asks for. Only YAML has room for the heading."""
    if path.suffix.lower() == ".json":
        return (
            json.dumps({**settings, "cases": list(cases)}, ensure_ascii=False, indent=2, default=encode_written) + "\n"
        )
    if path.suffix.lower() == ".jsonl":
        return "".join(f"{_literal(case)}\n" for case in cases)
    keys = "".join(f"{key}: {_literal(value)}\n" for key, value in settings.items())
    return f"# {heading}\n{keys}cases:\n{cases_as_yaml(cases, '  ')}"


def extending(path: Path, parent: Path) -> dict[str, str]:
    return {"extends": os.path.relpath(parent, path.resolve().parent)}


def suite_as_yaml(path: Path, parent: Path, cases: Iterable[Mapping[str, Any]]) -> str:
    heading = (
        "Failures that `agentlens explore` found. The other suite's agent runs them, and its properties judge them."
    )
    return as_file(path, heading, extending(path, parent), cases)
