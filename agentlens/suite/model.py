"""A validated suite: what is under test, and the exam that it sits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct

from agentlens.evaluators.base import Check

FUNCTION_PATTERN = r"[\w.-]+:[\w.]+"
Function = Annotated[
    str, Meta(pattern=f"^{FUNCTION_PATTERN}$", description="Write module:callable, as in support.agent:run.")
]


class Subject(Struct, frozen=True, kw_only=True):
    """What is under test. Each side takes it from its own tree."""

    agent: Function
    model: str | None = None
    params: Mapping[str, Any] = {}
    tools: tuple[Function, ...] = ()
    setup: Function | None = None
    teardown: Function | None = None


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
    description: str = ""
    file: Path
    line: int


class Suite(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    subject: Subject
    cases: tuple[Case, ...]
    description: str = ""
    repetitions: int = 1
    concurrency: int = 4
    processes: int = 8
    """The most worker processes a side gets; beyond that, concurrent trials share one."""
    timeout_s: float = 120.0
    carry: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    """Every file that was read to build the suite."""
