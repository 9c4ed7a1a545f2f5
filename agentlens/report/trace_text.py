"""One trial as lines of text, which can be shown, or compared with another's."""

import difflib
from collections.abc import Iterator

from agentlens.records import Trace, Trial
from agentlens.values import as_text
from agentlens.verdict.phrasing import amount


def trial_lines(trial: Trial) -> list[str]:
    return [line for block in _blocks(trial) for line in block.splitlines()]


def measures(trial: Trial) -> str:
    outcome = "unscored" if trial.passed is None else "passed" if trial.passed else "failed"
    known = {name: value for name, value in trial.measures().items() if "." not in name}
    return " · ".join([outcome, *(f"{name} {amount(name, value)}" for name, value in known.items())])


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
    for turn in trace.turns:
        yield _block("user", turn.message)
        yield from _steps(turn.reply)
    if not trace.turns:
        yield _block("input", trial.input)
        yield from _steps(trace)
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


def _steps(trace: Trace) -> Iterator[str]:
    """Each model call, followed by the tool calls that it asked for."""
    tools, announced = list(trace.tool_calls), set[int]()

    def nesting(place: int | None) -> list[int]:
        valid = place is not None and 0 <= place < len(trace.agents)
        parent = trace.agents[place].parent if valid and place else None
        return [*nesting(parent if parent is not None and parent < (place or 0) else None), place or 0] if valid else []

    def agents(places: list[int]) -> Iterator[str]:
        yield from (
            _block("agent", trace.agents[each].name, len(nesting(each)) - 1) for each in places if each not in announced
        )
        announced.update(places)

    def next_tools(count: int) -> Iterator[str]:
        for call in (tools.pop(0) for _ in range(min(count, len(tools)))):
            yield from agents(around := nesting(call.agent))
            yield _block("tool", f"{call.name}({as_text(call.arguments)})", len(around))
            yield _block("", f"→ {call.error or as_text(call.result)}", len(around))

    for model in trace.model_calls:
        for message in model.messages:
            if isinstance(message, dict) and message.get("role") == "system":
                yield _block("system", message.get("content") or message)
        yield _block(
            "model", f"{model.model}{' (truncated)' * model.truncated}: {model.text or ', '.join(model.tools)}"
        )
        yield from next_tools(len(model.tools))
    yield from next_tools(len(tools))
    yield from agents(list(range(len(trace.agents))))
    if not (trace.error or trace.fault):
        yield _block("output", as_text(trace.output, indent=1))
