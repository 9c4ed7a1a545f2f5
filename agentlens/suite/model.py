"""A validated suite: what is under test, and the exam that it sits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct

from agentlens.evaluators.base import Check


class Subject(Struct, frozen=True, kw_only=True):
    """What is under test. Each side takes it from its own tree."""

    agent: str
    model: str | None = None
    params: Mapping[str, Any] = {}
    tools: tuple[str, ...] = ()
    setup: str | None = None
    teardown: str | None = None


class Case(Struct, frozen=True, kw_only=True):
    id: str
    input: Any
    expected: Any = UNSET
    checks: tuple[Check, ...]
    """The suite's defaults and the case's own."""
    tags: tuple[str, ...] = ()
    group: str | None = None
    expected_failure: bool = False
    metadata: Mapping[str, Any] = {}
    file: Path
    line: int


class Suite(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    subject: Subject
    cases: tuple[Case, ...]
    repetitions: int = 1
    concurrency: int = 4
    processes: int = 8
    """The most worker processes a side gets; beyond that, concurrent trials share one."""
    timeout_s: float = 120.0
    carry: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    """Every file that was read to build the suite."""
