"""The keys of a suite file. These types both validate a file and generate its JSON Schema."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from msgspec import NODEFAULT, UNSET, Meta, Struct, defstruct, structs

from agentlens.core.faults import Fault
from agentlens.core.text_files import problem_with_encoding
from agentlens.core.values import Count, Name
from agentlens.suite.model import Mock, Settings, SimulatedUser, Subject

WorkspacePath = Annotated[
    str, Meta(pattern=r"^(?![/~])(?!(.*/)?\.\.(/|$)).*[^/]$", description="Name a file inside the workspace.")
]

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
    in_file: Annotated[Name, Meta(description="Look at this file of the workspace instead of the output.")] | None = (
        None
    )
    unfence: Annotated[bool, Meta(description="Look inside the output's Markdown code block, if it has one.")] = False
    turn: Annotated[Count | Literal["each"], Meta(description="Look at this turn of a conversation.")] | None = None
    weight: Annotated[float, Meta(ge=0, description="Its share in the trial's score.")] = 1.0
    min_score: Annotated[float, Meta(ge=0, le=1, description="The least score that passes, from 0 to 1.")] | None = None


class CaseEntry(Struct, frozen=True, kw_only=True):
    """One input for the agent, and what makes its answer right."""

    other_names: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("target", "targets", "ideal", "answer", "output", "reference", "label"), "expected"),
        **dict.fromkeys(("reference_output", "expected_output", "ground_truth", "gold"), "expected"),
        **dict.fromkeys(("question", "query", "prompt", "vars", "messages", "user_input"), "input"),
        **dict.fromkeys(("assert", "assertions", "checks", "scorers"), "evaluators"),
    }
    """What other tools call these keys. The nearest in spelling is often another: `tags` for `target`."""

    id: Annotated[Name, Meta(description="By default, one that follows from the input.")] | None = None
    input: Any
    history: Annotated[tuple[dict[str, Any], ...], Meta(description="The messages that came before the input.")] = ()
    images: Annotated[tuple[Path, ...], Meta(description="Image files that go with the input.")] = ()
    expected: Any = UNSET
    expected_any: Annotated[tuple[Any, ...], Meta(min_length=1, description="Several right answers.")] | None = None
    tags: tuple[Name, ...] = ()
    evaluators: Any = None
    group: Name | None = None
    expected_failure: bool = False
    metadata: dict[str, Any] = {}
    min_score: (
        Annotated[float, Meta(ge=0, le=1, description="If set, the weighted score alone decides the pass.")] | None
    ) = None
    files: Annotated[dict[WorkspacePath, str], Meta(description="A command's workspace: each file's text.")] = {}
    mocks: Annotated[dict[str, tuple[Mock, ...]], Meta(description="By tool; a list answers call after call.")] = {}
    faults: tuple[Fault, ...] = ()
    like: Annotated[Name, Meta(description="An earlier case, whose other keys this one takes.")] | None = None
    turns: Annotated[tuple[Any, ...], Meta(description="The user's further messages.")] = ()
    user: SimulatedUser | None = None
    description: str = ""


CASE_KEYS = frozenset(CaseEntry.__struct_fields__)
_Keys = Name | Annotated[tuple[Name, ...], Meta(min_length=1)] | Annotated[dict[str, Name], Meta(min_length=1)]


class KeyMap(Struct, frozen=True, kw_only=True):
    """For each part of a case, the column or key that holds it, or a path such as inputs.question."""

    id: Name | None = None
    input: _Keys | None = None
    history: Name | None = None
    turns: Name | None = None
    choices: Name | None = None
    expected: _Keys | None = None
    expected_any: Name | None = None
    tools: Annotated[Name, Meta(description="The tools that must be called, in any order.")] | None = None
    documents: Annotated[Name, Meta(description="The passages that must be retrieved.")] | None = None
    document_ids: Annotated[Name, Meta(description="The ids of the documents that must be retrieved.")] | None = None
    tags: Name | None = None
    group: Name | None = None
    description: Name | None = None
    metadata: _Keys | None = None

    def given(self) -> dict[str, Any]:
        return {role: keys for role, keys in structs.asdict(self).items() if keys is not None}


class CaseFile(Struct, frozen=True, kw_only=True):
    """A file of cases, and how to read it."""

    file: Annotated[Name, Meta(description="A path or glob.")]
    map: KeyMap | None = None
    ignore: Annotated[tuple[Name, ...], Meta(description="Its keys and evaluators that need not be checked.")] = ()
    encoding: Annotated[Name, Meta(description="Such as windows-1252. A byte-order mark overrides it.")] = "utf-8"

    def __post_init__(self) -> None:
        if problem := problem_with_encoding(self.encoding):
            raise ValueError(problem)


class Defaults(Struct, frozen=True, kw_only=True):
    """What applies to every case."""

    evaluators: Any = None


# A Struct can have only one base with fields.
_SubjectAndSettings: Any = defstruct(
    "SubjectAndSettings",
    [(each.name, each.type, {} if each.default is NODEFAULT else each.default) for each in structs.fields(Settings)],
    bases=(Subject,),
    frozen=True,
    kw_only=True,
)


class SuiteFile(_SubjectAndSettings, frozen=True, kw_only=True):  # type: ignore[misc, call-arg]
    """An agent, and the cases that it must pass."""

    name: Annotated[Name, Meta(description="The default is the file's name without its extension.")] | None = None
    description: str = ""
    repetitions: Annotated[Count, Meta(description="The least number of trials per case and side.")] = 1
    concurrency: Annotated[Count, Meta(description="Trials at a time, over both sides together.")] = 4
    processes: Annotated[Count, Meta(description="The most worker processes per side.")] = 8
    timeout_s: Annotated[float, Meta(gt=0, description="The seconds that one trial may take.")] = 120.0
    carry: Annotated[tuple[Name, ...], Meta(description="Git-ignored paths that each side gets a copy of.")] = ()
    leave_out: Annotated[tuple[Name, ...], Meta(description="Paths that the agent looks for, and may do without.")] = ()
    shared_files: Annotated[tuple[Name, ...], Meta(description="Paths outside the project that trials may share.")] = ()
    defaults: Any = None
    properties: Any = None
    cases: Any


class ExtendingFile(Struct, frozen=True, kw_only=True):
    """Further cases for another suite's agent, judged by that suite's properties."""

    extends: Path
    name: Name | None = None
    description: str = ""
    cases: Any
