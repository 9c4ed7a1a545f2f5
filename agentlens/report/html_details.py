"""A case's trials, as the data that `case.js` compares and lays out.

A string is sent as it is, and any other value as `{"json": TEXT}`, so that `1` and `"1"` can be told apart.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from agentlens.core.media import image_in, replace_files, without_files
from agentlens.core.records import Score, Trial
from agentlens.core.values import as_text, shorten
from agentlens.report import view
from agentlens.report.escaping import printable
from agentlens.report.steps import Step, context_steps, state_steps, steps_of, tool_step
from agentlens.verdict.model import Explanation

Detail = dict[str, Any]
Stored = Sequence[tuple[int, Trial]]
"""Trials, each with the id of its experiment."""
MarksOn = Callable[[Trial], Mapping[str, bool]]

_SHORT = 200
_FIRST_IMAGE = 0x100000
"""In a text, each image is one character of this private plane, which `texts.js` swaps for the picture."""


def of_trials(
    sides: tuple[Stored, Stored], room: float = math.inf, is_notable: bool = False, marks_on: MarksOn | None = None
) -> Detail:
    """A trial is whole or in brief, never cut. Once `room` characters are used, the rest are in brief.

    Of a notable case, each side's first pass and first failure are whole whatever their size.
    """
    texts, trials = _Texts(), [[msgspec.Raw()] * len(side) for side in sides]
    given = next((trial.input for side in reversed(sides) for _, trial in side), "")
    fits = is_notable or len(as_text(given)) <= max(room, _SHORT)
    shown_input = texts.value(given, indent=1) if fits else _short(given)
    for is_repeat, place, side in sorted(_in_order_of_interest(sides)):
        experiment, trial = sides[side][place]
        named = {"experiment": experiment, "repetition": trial.repetition, "outcome": trial.outcome}
        is_due, images, whole = is_notable and not is_repeat, len(texts.images), None
        if is_due or room > 0:
            whole = msgspec.json.encode(named | _whole(trial, texts, marks_on))
            room -= len(whole) + sum(map(len, list(texts.images)[images:]))
        if not (whole and (is_due or room >= 0)):
            whole, texts.images = msgspec.json.encode(named | _brief(trial)), dict(list(texts.images.items())[:images])
        trials[side][place] = msgspec.Raw(whole)
    return {"input": shown_input, "trials": trials, "images": list(texts.images)}


def _in_order_of_interest(sides: tuple[Stored, Stored]) -> Iterator[tuple[bool, int, int]]:
    for side, trials in enumerate(sides):
        seen = set()
        for place, (_, trial) in enumerate(trials):
            yield trial.passed in seen, place, side
            seen.add(trial.passed)


def of_explanation(why: Explanation) -> Detail:
    """A verdict alone has the tools' names, and the whole of only the call that differs."""
    old, new = ([Step("tool", name) for name in side] for side in (why.baseline_tools, why.candidate_tools))
    if divergence := why.divergence:
        place, was, now = divergence.position - 1, divergence.baseline, divergence.candidate
        if now and place < len(new):
            new[place] = tool_step(now)
        alike = [at for at, step in enumerate(old) if was and step.name == was.name]
        if was and (alike := alike[why.candidate_tools[:place].count(was.name) :]):
            old[alike[0]] = tool_step(was)
    texts = _Texts()

    def trial(outcome: str, output: str | None, steps: Sequence[Step]) -> Detail:
        return {"outcome": outcome, "output": texts.value(output), "steps": [_step(step, texts) for step in steps]}

    failing = trial("failed", why.candidate_output, new)
    failing |= {"problem": texts.text("\n".join(view.problems(why))), "log": texts.text(why.traceback)}
    passing = [] if why.baseline_output is None else [trial("passed", why.baseline_output, old)]
    return {"input": texts.text(why.input), "trials": [passing, [failing]], "images": list(texts.images)}


class _Texts:
    """Makes one case's values printable, and keeps each of its images once."""

    def __init__(self) -> None:
        self.images: dict[str, str] = {}

    def text(self, text: str) -> str:
        return "\r\n".join(map(printable, replace_files(text, self._file).split("\r\n")))

    def value(self, value: Any, indent: int | None = None, sort_keys: bool = False) -> str | Detail | None:
        if value is None or isinstance(value, str):
            return value and self.text(value)
        return {"json": self.text(json.dumps(value, ensure_ascii=False, indent=indent, sort_keys=sort_keys))}

    def _file(self, file: re.Match[str]) -> str:
        if url := image_in(file):
            return self.images.setdefault(url, chr(min(_FIRST_IMAGE + len(self.images), 0x10FFFF)))
        return without_files(file[0])


def _whole(trial: Trial, texts: _Texts, marks_on: MarksOn | None) -> Detail:
    trace = trial.trace
    marks = marks_on(trial) if marks_on and any(score.judged for score in trial.scores) else {}
    parts = {"steps": steps_of(trace), "context": context_steps(trace), "state": state_steps(trace)}
    return {
        "facts": " · ".join(view.measured(trial)),
        "problem": texts.text(trace.error or trial.unscored or ""),
        "checks": [] if trace.error else [_check(score, marks.get(score.name)) for score in trial.scores],
        "output": texts.value(trace.output, indent=1),
        "log": texts.text("\n".join(filter(None, (trace.printed, trace.traceback)))),
        **{name: [_step(step, texts) for step in steps] for name, steps in parts.items() if steps},
    }


def _brief(trial: Trial) -> Detail:
    trace = trial.trace
    return {
        "brief": True,
        "problem": _short(trace.error or trial.unscored or ""),
        "checks": [] if trace.error else [_check(score, None) for score in trial.failed_checks],
        "output": None if trace.output is None else _short(trace.output),
    }


def _short(value: Any) -> str:
    return printable(shorten(without_files(as_text(value)), _SHORT))


def _check(score: Score, should_pass: bool | None) -> Detail:
    shown = {"name": score.name, "passed": score.passed, "reason": printable(without_files(score.reason))}
    return shown | {"judged": True, "shouldPass": should_pass} if score.judged else shown


def _step(step: Step, texts: _Texts) -> Detail:
    shown = {
        "kind": step.kind,
        "name": printable(step.name),
        "request": texts.value(step.request, sort_keys=True),  # The order of a call's arguments means nothing.
        "result": texts.value(step.result),
        "error": step.error and texts.text(step.error),
        "reasoning": step.reasoning and texts.text(step.reasoning),
        "facts": step.facts,
        "depth": step.depth,
    }
    return {field: value for field, value in shown.items() if value}
