"""One trial as lines of text, which can be shown, or compared with another's."""

import difflib
from collections.abc import Iterator

from agentlens.core.records import Trial
from agentlens.core.values import as_text
from agentlens.report.steps import TRUNCATED, Step, steps_of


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
