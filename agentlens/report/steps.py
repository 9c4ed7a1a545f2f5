"""A trace as a list of steps in the order in which they happened, and as lines of text."""

import difflib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

from agentlens.core.records import ModelCall, ToolCall, Trace, Trial
from agentlens.core.values import as_text
from agentlens.verdict.phrasing import amount

TRUNCATED = "truncated"
_SPEAKER_KEYS = {"role", "content"}


class Step(NamedTuple):
    kind: Literal["user", "reply", "agent", "model", "tool", "file", "error"]
    name: str = ""
    request: Any = None
    result: Any = None
    error: str | None = None
    facts: str = ""
    depth: int = 0
    """How many sub-agents it is inside."""
    system: tuple[Any, ...] = ()
    """The system messages among a model's `request`."""

    @property
    def identity(self) -> str:
        """Equal for steps that are worth comparing word by word, such as any two models' calls."""
        return self.kind if self.kind == "model" else f"{self.kind} {self.name}"

    @property
    def substance(self) -> tuple[Any, ...]:
        """What must be equal for two sides to have done the same. Another prompt or model is no divergence."""
        return self.identity, None if self.kind == "model" else self.request, self.result, self.error


def steps_of(trace: Trace) -> list[Step]:
    steps, calls = [] if trace.turns else list(_work(trace)), iter(trace.model_calls)
    for number, turn in enumerate(trace.turns, 1):
        steps.append(Step("user", f"turn {number}", result=turn.message))
        steps += _with_model_calls(list(_work(turn.reply)), list(islice(calls, turn.model_calls)))
        if not (turn.reply.error or turn.reply.fault):
            steps.append(Step("reply", f"turn {number}", result=turn.reply.output))
    steps = list(_with_model_calls(steps, list(calls)))  # Those that no turn has claimed.
    steps += [Step("file", name, result=text, facts="removed" * (text is None)) for name, text in trace.files.items()]
    if problem := trace.error or trace.fault:
        steps.append(Step("error", error=problem))
    return steps


def tool_step(call: ToolCall, depth: int = 0) -> Step:
    return Step("tool", call.name, call.arguments, call.result, call.error, depth=depth)


def _work(trace: Trace) -> Iterator[Step]:
    """Tool calls, each after the start of the sub-agent that made it."""
    depths: dict[int | None, int] = {}

    def start_agents(count: int) -> Iterator[Step]:
        for place, agent in enumerate(trace.agents[len(depths) : count], len(depths)):
            depths[place] = depths.get(agent.parent, 0) + 1
            yield Step("agent", agent.name, depth=depths[place] - 1)

    for call in trace.tool_calls:
        yield from start_agents(0 if call.agent is None else call.agent + 1)
        yield tool_step(call, depths.get(call.agent, 0))
    yield from start_agents(len(trace.agents))


def _with_model_calls(steps: list[Step], calls: Sequence[ModelCall]) -> Iterator[Step]:
    """Traces hold no clock, so a model call goes before the tool that it asked for, or the reply that it wrote."""
    done = 0
    for call in calls:
        ahead = (place for place in range(done, len(steps)) if _follows_from(steps[place], call))
        caused = next(ahead, None)
        if caused is not None:
            until = caused
        elif call is calls[-1] and not call.tools:
            until = len(steps)
        else:
            until = done + (done < len(steps) and steps[done].kind == "user")
        yield from steps[done:until]
        yield _model_step(call, 0 if caused is None else steps[caused].depth)
        done = until
        for _ in range(0 if caused is None else len(call.tools) or 1):
            if done < len(steps) and _follows_from(steps[done], call):
                yield steps[done]
                done += 1
    yield from steps[done:]


def _follows_from(step: Step, call: ModelCall) -> bool:
    if call.tools:
        return step.kind == "tool" and step.name in call.tools
    return step.kind == "reply" and step.result == call.text


def _model_step(call: ModelCall, depth: int) -> Step:
    facts = (
        call.tokens is not None and f"{call.tokens:,} tokens",
        call.cost_usd is not None and amount("cost_usd", call.cost_usd),
        amount("latency_ms", call.latency_ms) if call.source == "live" else call.source,
        call.truncated and TRUNCATED,
    )
    answer = "\n".join(filter(None, (call.text, f"asks for {', '.join(call.tools)}" if call.tools else "")))
    sent = "\n".join(map(_message, call.messages))
    system = tuple(
        each.get("content") or each for each in call.messages if isinstance(each, dict) and each.get("role") == "system"
    )
    return Step("model", call.model, sent, answer, None, " · ".join(fact for fact in facts if fact), depth, system)


def _message(message: Any) -> str:
    if isinstance(message, dict) and message.keys() == _SPEAKER_KEYS:
        return f"{message['role']}: {as_text(message['content'])}"
    return as_text(message)


def trial_lines(trial: Trial) -> list[str]:
    return [line for block in _blocks(trial) for line in block.splitlines()]


def trial_diff(before: Trial, after: Trial) -> Iterator[str]:
    """Whole, so that each difference stands in its place in the trace."""
    old, new = trial_lines(before), trial_lines(after)
    for kind, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        yield from (f"{' ' if kind == 'equal' else '-'} {line}" for line in old[old_start:old_end])
        yield from (f"+ {line}" for line in new[new_start:new_end] if kind != "equal")


def _block(label: str, value: object, depth: int = 0) -> str:
    return f"{label:<8}{'  ' * depth}" + as_text(value).replace("\n", "\n" + " " * (8 + 2 * depth))


def _blocks(trial: Trial) -> Iterator[str]:
    trace = trial.trace
    if not trace.turns:
        yield _block("input", trial.input)
    for step in steps_of(trace):
        yield from _step_blocks(step)
    if not (trace.turns or trace.error or trace.fault):
        yield _block("output", as_text(trace.output, indent=1))
    for name, content in trace.files.items():
        yield _block("file", f"{name} removed" if content is None else f"{name}\n{content}")
    for label, text in (
        ("error", trace.traceback or trace.error),
        ("unscored", trial.unscored),
        ("printed", trace.printed),
    ):
        if text:
            yield _block(f"{label} ", text.rstrip())
    if not trace.error:
        yield from (
            _block("pass" if score.passed else "FAIL", f"{score.name}: {score.reason}") for score in trial.scores
        )


def _step_blocks(step: Step) -> Iterator[str]:
    """Files and errors are left for after the output."""
    match step.kind:
        case "user":
            yield _block("user", step.result)
        case "reply":
            yield _block("output", as_text(step.result, indent=1))
        case "agent":
            yield _block("agent", step.name, step.depth)
        case "model":
            yield from (_block("system", message) for message in step.system)
            yield _block(
                "model", f"{step.name}{f' ({TRUNCATED})' * (TRUNCATED in step.facts)}: {step.result}", step.depth
            )
        case "tool":
            yield _block("tool", f"{step.name}({'' if step.request is None else as_text(step.request)})", step.depth)
            if step.error or step.result is not None:
                yield _block("", f"→ {step.error or as_text(step.result)}", step.depth)
