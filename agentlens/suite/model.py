"""A validated suite: what is under test, and the cases that it must pass."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, field

from agentlens.core.faults import Fault
from agentlens.core.price import Price
from agentlens.core.records import OwnMetric
from agentlens.evaluators.base import Check

FUNCTION_PATTERN = r"[\w.-]+:[\w.]+"
Function = Annotated[
    str, Meta(pattern=f"^{FUNCTION_PATTERN}$", description="Write module:callable, as in support.agent:run.")
]


Argv = Annotated[tuple[str, ...], Meta(min_length=1, description="A program and its arguments; no shell reads them.")]
MetricName = Annotated[str, Meta(pattern=r"^(?!x-)[\w-]+$", description="Use letters, digits, `_` and `-`.")]


class Service(Struct, frozen=True, kw_only=True):
    """An HTTP service that each side starts from its own tree. `{port}` and $PORT are the port to listen on."""

    start: Argv
    path: str = "/"
    body: Any = field(default_factory=lambda: {"input": "{{ input }}"})
    headers: dict[str, str] = {}
    output: Annotated[str, Meta(description="The part of the JSON response that is the output.")] | None = None
    ready: Annotated[str, Meta(description="A path that answers 200 once the service is up.")] | None = None


class Outputs(Struct, frozen=True, kw_only=True):
    """A script that writes every case's output beforehand."""

    command: Argv
    path: Annotated[str, Meta(description="A file per case, such as out/{id}.json, or one JSON or JSONL file.")]


class JUnit(Struct, frozen=True, kw_only=True):
    """A command that runs the project's tests, and writes their results as JUnit XML."""

    command: Argv
    path: Annotated[str, Meta(description="The XML that it writes; a glob, if it writes several files.")]


class PromptfooPair(Struct, frozen=True, kw_only=True):
    """One of promptfoo's prompts and one of its providers, as `import promptfoo` writes them."""

    prompt: Path
    function: Annotated[str, Meta(description="Of a prompt that is a script.")] | None = None
    part: Annotated[int, Meta(ge=1, description="Which prompt, in a file of several.")] = 1
    provider: dict[str, Any] = {}


class AgentKind(Struct, frozen=True, kw_only=True):
    """An agent that is not a Python function."""

    command: Argv | None = None
    sandbox: Annotated[bool, Meta(description="Let the command write only to its workspace.")] = False
    prompt: Annotated[Path, Meta(description="A template, or a YAML or JSON list of messages.")] | None = None
    http: Service | None = None
    outputs: Outputs | None = None
    promptfoo: PromptfooPair | None = None
    pytest: Annotated[str, Meta(description="A folder or file of tests, each of which is a case.")] | None = None
    junit: JUnit | None = None
    test_files: Annotated[tuple[str, ...], Meta(description="Globs of further files that belong to the tests.")] = ()
    under_test: Annotated[tuple[str, ...], Meta(description="Globs of files among the tests that are code.")] = ()

    def __post_init__(self) -> None:
        kinds = self.command, self.prompt, self.http, self.outputs, self.promptfoo, self.pytest, self.junit
        if sum(kind is not None for kind in kinds) != 1:
            raise ValueError(
                "give exactly one of `command`, `prompt`, `http`, `outputs`, `promptfoo`, `pytest` and `junit`"
            )
        if (self.test_files or self.under_test) and not (self.pytest or self.junit):
            raise ValueError("`test_files` and `under_test` go with `pytest` or `junit`")
        if self.sandbox and not self.command:
            raise ValueError("only a `command` can have a `sandbox`")
        if self.command and len(self.command) == 1 and " " in self.command[0] and "/" not in self.command[0].split()[0]:
            raise ValueError(f"write the command as a list: [{', '.join(self.command[0].split())}]")


class Mock(Struct, frozen=True, kw_only=True):
    """What a tool does instead of running."""

    returns: Any = None
    raises: Annotated[str, Meta(description="A message, which may start with a built-in exception's name.")] | None = (
        None
    )

    def __post_init__(self) -> None:
        if self.returns is not None and self.raises is not None:
            raise ValueError("give `returns` or `raises`; to have one after the other, list two mocks")


class SimulatedUser(Struct, frozen=True, kw_only=True):
    """A model that plays the user, after the case's input and its scripted turns."""

    goal: str
    model: Annotated[str, Meta(description="By default the suite's judge.")] | None = None
    max_turns: Annotated[int, Meta(ge=1, le=200)] = 10


class Settings(Struct, frozen=True, kw_only=True):
    """How both sides use models and tools, and what is measured."""

    metrics: Annotated[dict[MetricName, OwnMetric], Meta(description="Numbers that the agent returns.")] = {}
    judge: Annotated[str, Meta(description="The model that judges, as provider:model.")] | None = None
    prices: dict[str, Price] = {}
    gateway: Annotated[bool, Meta(description="Send the agent's model calls through AgentLens.")] = True
    side_effects: Annotated[tuple[str, ...], Meta(description="Tools that run only if mocked or allowed.")] = ()
    allow_side_effects: tuple[str, ...] = ()
    record_tools: Annotated[tuple[str, ...], Meta(description="Tools whose calls a cassette holds too.")] = ()
    retrievers: Annotated[tuple[str, ...], Meta(description="Tools whose results are the retrieved context.")] = ()


class Subject(Struct, frozen=True, kw_only=True):
    """What is under test. Each side takes it from its own tree."""

    agent: Function | AgentKind
    model: str | None = None
    params: Mapping[str, Any] = {}
    deps: Annotated[Function, Meta(description="Makes the deps or context of a framework's agent.")] | None = None
    tools: tuple[Function, ...] = ()
    agents: Annotated[tuple[Function, ...], Meta(description="Sub-agents, to nest in the trace.")] = ()
    build: Annotated[Argv, Meta(description="Run once in a copy of each side's tree, first.")] | None = None
    setup: Function | None = None
    state: Annotated[Function, Meta(description="Returns the state that the agent has left.")] | None = None
    teardown: Function | None = None

    @property
    def tests(self) -> AgentKind | None:
        """The agent, if it is the project's own tests. They are then the cases too."""
        return self.agent if isinstance(self.agent, AgentKind) and (self.agent.pytest or self.agent.junit) else None

    @property
    def label(self) -> str:
        kind = self.agent
        if isinstance(kind, str):
            return kind
        if self.tests:
            return " ".join(kind.junit.command) if kind.junit else f"pytest {kind.pytest}"
        argv = kind.command or (kind.http and kind.http.start) or (kind.outputs and kind.outputs.command)
        prompt = kind.promptfoo.prompt if kind.promptfoo else kind.prompt
        return " ".join(argv) if argv else prompt.name if prompt else ""


class Case(Struct, frozen=True, kw_only=True):
    id: str
    input: Any
    images: tuple[str, ...] = ()
    """The files that it names, as `data:` URLs. They are in `input` too."""
    expected: Any = UNSET
    has_own_expected: bool = True
    """False if it came along through `like`, and so need not be read."""
    checks: tuple[Check, ...]
    """The suite's defaults and the case's own."""
    tags: tuple[str, ...] = ()
    group: str | None = None
    expected_failure: bool = False
    metadata: Mapping[str, Any] = {}
    min_score: float | None = None
    files: Mapping[str, str] = {}
    mocks: Mapping[str, tuple[Mock, ...]] = {}
    faults: tuple[Fault, ...] = ()
    turns: tuple[Any, ...] = ()
    user: SimulatedUser | None = None
    description: str = ""
    file: Path
    line: int


class Suite(Settings, frozen=True, kw_only=True):
    name: str
    path: Path
    subject: Subject
    home: Path
    """Where its agent is looked for: its own folder, or that of the suite that it extends."""
    cases: tuple[Case, ...]
    properties: tuple[Check, ...] = ()
    """What must hold for any input."""
    description: str = ""
    repetitions: int = 1
    concurrency: int = 4
    processes: int = 8
    """The most worker processes a side gets; beyond that, concurrent trials share one."""
    timeout_s: float = 120.0
    carry: tuple[str, ...] = ()
    leave_out: tuple[str, ...] = ()
    shared_files: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    """Every file that was read to build the suite."""
