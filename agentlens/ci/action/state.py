"""What one step leaves for the next, in the folder of this use of the action."""

import sys
from pathlib import Path

import msgspec


class Plan(msgspec.Struct, kw_only=True):
    base: str | None = None
    changed: list[str] | None = None
    """The files that differ from the base; None when that is unknown, or does not matter."""
    token_variables: list[str] = []
    """Variables of the job that hold the GitHub token under another name."""
    error: str | None = None
    exit_code: int = 0


def file(name: str) -> Path:
    return Path(sys.prefix).parent / name


def save(plan: Plan) -> None:
    file("plan.json").write_bytes(msgspec.json.encode(plan))


def load() -> Plan:
    return msgspec.json.decode(file("plan.json").read_bytes(), type=Plan)
