"""promptfoo's assertions, as one evaluator."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from . import measures
from .agent import variables_in
from .apis import embed
from .prompts import is_chat
from .schemas import fits, same
from .scripts import ScriptError, call_file, call_javascript, call_python, script_in, transformed
from .text import parsed, to_json, to_text

_NOT_JSON = object()
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "tool_calls"}


class Result(NamedTuple):
    passed: bool
    score: float
    reason: str
    flips: bool = True
    """Whether `not-` turns the score round too."""


class Sample(NamedTuple):
    output: Any
    assertion: Mapping[str, Any]
    context: dict[str, Any]
    trace: Mapping[str, Any]

    @property
    def text(self) -> str:
        return to_text(self.output)

    @property
    def value(self) -> Any:
        return self.assertion.get("value")

    def reaching(self, score: float, usual_threshold: float, flips: bool = True) -> Result:
        threshold = self.assertion.get("threshold", usual_threshold)
        return Result(score >= threshold, score, f"scored {score:.3g} against a threshold of {threshold:g}", flips)


def check(
    input: Mapping[str, Any],
    output: Any,
    trace: Mapping[str, Any],
    metadata: Mapping[str, Any],
    expected: Any = None,
    **assertion: Any,
) -> dict[str, Any]:
    details = trace.get("details") or _details_of_model_call(trace)
    variables = details.get("vars") or variables_in(input)
    context = {
        "vars": variables,
        "prompt": details["prompt"],
        "test": {"vars": variables, "metadata": metadata},
        "providerResponse": {**details["response"], "output": output},
        "metadata": details["response"].get("metadata"),
    }
    result = _judge(Sample(output, assertion, context, trace))
    if assertion.get("decides_by_score") and not 0 <= result.score <= 1:
        raise ValueError(f"the score {result.score:g} counts towards a threshold, so it must be from 0 to 1")
    return {"passed": result.passed, "score": min(max(result.score, 0), 1), "reason": result.reason}


def _details_of_model_call(trace: Mapping[str, Any]) -> dict[str, Any]:
    call = (trace.get("model_calls") or [{}])[-1]
    messages = call.get("messages", [])
    prompt = messages[0]["content"] if len(messages) == 1 else to_json(messages, indent=2) if is_chat(messages) else ""
    return {"prompt": prompt, "response": {"finishReason": call.get("finish"), "cost": trace.get("cost_usd")}}


def _judge(sample: Sample) -> Result:
    assertion = sample.assertion
    kind = assertion["type"].removeprefix("not-")
    context = {**sample.context, "config": assertion.get("config", {})}
    try:
        output = transformed(sample.output, assertion.get("transform"), context)
        sample = sample._replace(output=output, context=context)
        found = TYPES[kind](sample)
    except ScriptError as error:
        return Result(False, 0, str(error))
    if not isinstance(found, Result):
        wanted = "" if sample.value is None else f" {to_json(sample.value):.80}"
        reason = f"{kind}{wanted} {'holds' if found else 'does not hold'} for {to_json(output):.200}"
        found = Result(bool(found), float(bool(found)), reason)
    if kind == assertion["type"]:
        return found
    reason = f"{'not allowed' if found.passed else 'as required'}: {found.reason}"
    return Result(not found.passed, 1 - found.score if found.flips else found.score, reason)


def _script(sample: Sample) -> Result:
    is_python, code = sample.assertion["type"].endswith("python"), sample.value
    if script_in(code):
        returned = call_file(code, "get_assert", sample.output, sample.context)
    else:
        returned = (call_python if is_python else call_javascript)(code, output=sample.output, context=sample.context)
    if is_python and isinstance(returned, str):
        returned = parsed(returned.lower() if returned in ("True", "False") else returned, returned)
    threshold, reason = sample.assertion.get("threshold"), f"`{' '.join(code.split()):.80}` returned {returned!r:.120}"
    if isinstance(returned, bool):
        return Result(returned, float(returned), reason)
    if isinstance(returned, (int, float)):
        return Result(returned > 0 if threshold is None else returned >= threshold, returned, reason, flips=False)
    if not (isinstance(returned, dict) and {"pass", "pass_"} & set(returned)):
        raise ScriptError(f"{reason}, not a boolean, a number or {{pass, score, reason}}")
    passed = bool(returned.get("pass", returned.get("pass_")))
    score = returned.get("score", float(passed))
    is_short = is_python and threshold is not None and score < threshold
    return Result(passed and not is_short, score, str(returned.get("reason") or reason), flips=False)


def _assert_set(sample: Sample) -> Result:
    members = sample.assertion["assert"]
    results = [(each.get("weight", 1), _judge(sample._replace(assertion=each))) for each in members]
    total = sum(weight for weight, _ in results)
    score = sum(weight * result.score for weight, result in results) / total if total else 0
    failures = [result.reason for weight, result in results if weight and not result.passed]
    passed = score >= sample.assertion["threshold"] if "threshold" in sample.assertion else not failures
    return Result(passed, score, "; ".join([f"scored {score:.3g}", *failures]))


def _equals(sample: Sample) -> bool:
    if isinstance(sample.value, (dict, list)):
        return same(parsed(sample.text), sample.value)
    return sample.text == to_text(sample.value)


def _contains(quantifier: Callable[[Any], bool], fold: Callable[[str], str]) -> Callable[[Sample], bool]:
    def test(sample: Sample) -> bool:
        wanted = sample.value if isinstance(sample.value, list) else [sample.value]
        return quantifier(fold(to_text(each)) in fold(sample.text) for each in wanted)

    return test


def _is_json(sample: Sample) -> bool:
    data = parsed(sample.text, _NOT_JSON)
    return data is not _NOT_JSON and fits(data, sample.value or True)


def _word_count(sample: Sample) -> Result:
    count = len(sample.text.split())
    limits = sample.value if isinstance(sample.value, dict) else dict.fromkeys(("min", "max"), float(sample.value))
    passed = limits.get("min", 0) <= count <= limits.get("max", count)
    return Result(passed, float(passed), f"has {count} words, against {to_json(sample.value)}")


def _within(measure: str) -> Callable[[Sample], Result]:
    def test(sample: Sample) -> Result:
        used, limit = sample.trace.get(measure), sample.assertion["threshold"]
        if used is None:
            raise ValueError(f"`{measure}` is unknown")
        return Result(used <= limit, float(used <= limit), f"{measure} is {used:g}, against a limit of {limit:g}")

    return test


def _similar(sample: Sample) -> Result:
    api = sample.assertion["api"]
    ours = embed(api, sample.text)
    return sample.reaching(round(max(measures.cosine(ours, embed(api, each)) for each in sample.value), 12), 0.75)


def _tool_call_f1(sample: Sample) -> Result:
    called = set(measures.tool_names(sample.output))
    return sample.reaching(measures.f1(Counter(called), Counter(set(sample.value))), 1, flips=False)


def _finish_reason(sample: Sample) -> Result:
    given = str(sample.context["providerResponse"].get("finishReason")).lower()
    passed = _FINISH_REASONS.get(given, given) == sample.value.lower()
    return Result(passed, float(passed), f"the finish reason is {given}")


TYPES: dict[str, Callable[[Sample], Any]] = {
    "equals": _equals,
    "contains": _contains(all, str),
    "contains-all": _contains(all, str),
    "contains-any": _contains(any, str),
    "icontains": _contains(all, str.lower),
    "icontains-all": _contains(all, str.lower),
    "icontains-any": _contains(any, str.lower),
    "starts-with": lambda sample: sample.text.startswith(to_text(sample.value)),
    "regex": lambda sample: re.search(sample.value, sample.text),
    "is-json": _is_json,
    "contains-json": lambda sample: any(fits(each, sample.value or True) for each in measures.objects_in(sample.text)),
    "levenshtein": lambda sample: (
        measures.edit_distance(sample.text, to_text(sample.value)) <= sample.assertion.get("threshold", 5)
    ),
    "word-count": _word_count,
    "latency": _within("latency_ms"),
    "cost": _within("cost_usd"),
    "rouge-n": lambda sample: sample.reaching(
        measures.f1(measures.words(sample.text), measures.words(to_text(sample.value))), 0.75
    ),
    "similar": _similar,
    "tool-call-f1": _tool_call_f1,
    "finish-reason": _finish_reason,
    "is-refusal": lambda sample: (
        sample.context["providerResponse"].get("isRefusal") or measures.is_refusal(sample.text)
    ),
    "python": _script,
    "javascript": _script,
    "assert-set": _assert_set,
}
