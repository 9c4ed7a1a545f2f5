"""A trace as a list of steps in the order in which they happened, and as lines of text."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

from msgspec import UNSET

from agentlens.core.media import without_files
from agentlens.core.records import ModelCall, ToolCall, Trace, Trial
from agentlens.core.values import as_text
from agentlens.verdict.phrasing import amount

TRUNCATED = "truncated"
_SPEAKER_KEYS = {"role", "content"}
_SPEAKERS: dict[str, Literal["system", "user"]] = {"system": "system", "user": "user"}


class Step(NamedTuple):
    kind: Literal["system", "user", "reply", "agent", "model", "tool", "asked", "file", "error", "context", "state"]
    """`asked` is a tool call that only the messages hold, such as one in the history that the agent was given."""
    name: str = ""
    request: Any = None
    result: Any = None
    error: str | None = None
    facts: str = ""
    depth: int = 0
    """How many sub-agents it is inside."""
    system: tuple[Any, ...] = ()
    """The system messages among a model's `request`."""
    reasoning: str = ""


def steps_of(trace: Trace) -> list[Step]:
    steps, calls = [] if trace.turns else list(_dialogue(trace)), iter(trace.model_calls)
    for number, turn in enumerate(trace.turns, 1):
        between = _between(turn.message, list(_dialogue(turn.reply)), turn.reply.output)
        steps.append(Step("user", f"turn {number}", result=turn.message))
        steps += _with_model_calls(between, list(islice(calls, turn.model_calls)))
        if not (turn.reply.error or turn.reply.fault):
            steps.append(Step("reply", f"turn {number}", result=turn.reply.output))
    steps = list(_with_model_calls(steps, list(calls)))  # Those that no turn has claimed.
    steps += [Step("file", name, result=text, facts="removed" * (text is None)) for name, text in trace.files.items()]
    if problem := trace.error or trace.fault:
        steps.append(Step("error", error=problem))
    return steps


def context_steps(trace: Trace) -> list[Step]:
    return [
        Step("context", " · ".join(filter(None, (each.id, each.source))), result=each.text)
        for each in trace.context or ()
    ]


def state_steps(trace: Trace) -> list[Step]:
    """What changed since `setup`, then the whole of it."""
    if not trace.state:
        return []
    changes = [
        Step("state", ".".join(map(str, change.path)), _as_json(change.before), _as_json(change.after))
        for change in trace.state.changes or ()
    ]
    return [*changes, Step("state", "at the end", result=as_text(trace.state.value, indent=1))]


def _as_json(value: Any) -> str:
    return "(absent)" if value is UNSET else json.dumps(value, ensure_ascii=False)


def tool_step(call: ToolCall, depth: int = 0) -> Step:
    return Step("tool", call.name, call.arguments, call.result, call.error, depth=depth)


def _between(asked: Any, steps: list[Step], answered: Any) -> list[Step]:
    """Without the messages that only repeat the question and the answer."""
    start = steps[:1] == [Step("user", result=asked)]
    return steps[start : len(steps) - (steps[-1:] == [Step("reply", result=answered)])]


def _dialogue(trace: Trace) -> Iterator[Step]:
    """The messages that the agent returned, if any, with its work in the places where they ask for it."""
    work = _work(trace)
    if trace.messages:
        yield from _spoken(trace, work)
    yield from work


def _spoken(trace: Trace, work: Iterator[Step]) -> Iterator[Step]:
    messages = [each for each in trace.messages if isinstance(each, dict)]
    answers = {each.get("tool_call_id"): each.get("content") for each in messages if each.get("role") == "tool"}
    to_come = Counter(call.get("name") for each in messages for call in each.get("tool_calls", ()))
    recorded = Counter(call.name for call in trace.tool_calls)
    for message in messages:
        if message.get("role") != "tool" and message.get("content"):
            yield Step(_SPEAKERS.get(message.get("role", ""), "reply"), result=message["content"])
        for call in message.get("tool_calls", ()):
            name = call.get("name")
            if to_come[name] > recorded[name]:
                yield Step("asked", name, call.get("arguments"), call.get("id") and answers.get(call["id"]))
            else:
                for step in work:
                    yield step
                    recorded[step.name] -= step.kind == "tool"
                    if (step.kind, step.name) == ("tool", name):
                        break
            to_come[name] -= 1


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
    known = " · ".join(fact for fact in facts if fact)
    return Step("model", call.model, sent, answer, None, known, depth, system, call.reasoning)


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
    return f"{label:<8}{'  ' * depth}" + without_files(as_text(value)).replace("\n", "\n" + " " * (8 + 2 * depth))


def _blocks(trial: Trial) -> Iterator[str]:
    trace = trial.trace
    if not trace.turns:
        yield _block("input", trial.input)
    for step in (*_between(trial.input, steps_of(trace), trace.output), *context_steps(trace)):
        yield from _step_blocks(step)
    if not (trace.turns or trace.error or trace.fault):
        yield _block("output", as_text(trace.output, indent=1))
    for step in state_steps(trace):
        yield _block("state", f"{step.name}: {f'{step.request} → ' * bool(step.request)}{step.result}")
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
        case "user" | "system":
            yield _block(step.kind, step.result)
        case "reply":
            yield _block("output" if step.name else "reply", as_text(step.result, indent=1))
        case "context":
            yield _block("context", ": ".join(filter(None, (step.name, step.result))))
        case "agent":
            yield _block("agent", step.name, step.depth)
        case "model":
            yield from (_block("system", message) for message in step.system)
            yield _block(
                "model", f"{step.name}{f' ({TRUNCATED})' * (TRUNCATED in step.facts)}: {step.result}", step.depth
            )
        case "tool" | "asked":
            yield _block(step.kind, f"{step.name}({'' if step.request is None else as_text(step.request)})", step.depth)
            if step.error or step.result is not None:
                yield _block("", f"→ {step.error or as_text(step.result)}", step.depth)
