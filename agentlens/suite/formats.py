"""The keys of a suite file. These types both validate a file and generate its JSON Schema."""

import re
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct

from agentlens.suite.model import Subject

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1)]

FREE_KEYS = re.compile(r"^(x-|\$schema$)")
"""Top-level keys that are not read: a home for YAML anchors, and the editor's pointer to the schema."""


def without_free_keys(document: Any) -> Any:
    if not isinstance(document, dict):
        return document
    return {key: value for key, value in document.items() if not FREE_KEYS.match(key)}


class CheckOptions(Struct, frozen=True, kw_only=True):
    """What every evaluator takes, besides its own options."""

    name: Annotated[Name, Meta(description="The check's name; its metric is score.<name>.")] | None = None
    field: Annotated[Name, Meta(description="The part of the output to look at, such as order.status.")] | None = None
    weight: Annotated[float, Meta(ge=0, description="Its share in the trial's score.")] = 1.0
    min_score: Annotated[float, Meta(ge=0, le=1, description="The least score that passes, from 0 to 1.")] | None = None


class CaseEntry(Struct, frozen=True, kw_only=True):
    """One input for the agent, and what makes its answer right."""

    id: Name
    input: Any
    expected: Any = UNSET
    tags: tuple[Name, ...] = ()
    evaluators: Any = None
    group: Name | None = None
    expected_failure: bool = False
    metadata: dict[str, Any] = {}
    description: str = ""


class Defaults(Struct, frozen=True, kw_only=True):
    """What applies to every case."""

    evaluators: Any = None


class SuiteFile(Subject, frozen=True, kw_only=True):
    """An agent, and the cases that it must pass."""

    name: Annotated[Name, Meta(description="The default is the file's name without its extension.")] | None = None
    description: str = ""
    repetitions: Annotated[Count, Meta(description="The least number of trials per case and side.")] = 1
    concurrency: Annotated[Count, Meta(description="Trials at a time, over both sides together.")] = 4
    processes: Annotated[Count, Meta(description="The most worker processes per side.")] = 8
    timeout_s: Annotated[float, Meta(gt=0, description="The seconds that one trial may take.")] = 120.0
    carry: Annotated[tuple[Name, ...], Meta(description="Git-ignored paths that the baseline needs too.")] = ()
    defaults: Any = None
    cases: Any
