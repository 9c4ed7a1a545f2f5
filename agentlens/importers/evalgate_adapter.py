"""EvalGate's way of finding outputs, and those of its evaluators that AgentLens has no twin for."""

from __future__ import annotations

import functools
import glob
import json
import os
import re
from typing import Any


def _load(path: str) -> Any:
    with open(path, "rb") as file:  # Given bytes, json reads UTF-16 and byte-order marks too.
        return json.load(file)


@functools.cache
def _by_name(pattern: str) -> dict[str, str]:
    return {os.path.splitext(os.path.basename(path))[0]: path for path in glob.glob(pattern, recursive=True)}


def read_output(case: dict[str, Any], outputs: str) -> dict[str, Any]:
    path = _by_name(outputs).get(case["name"])
    if path is None:
        raise LookupError(f"no output named {case['name']} matches {outputs}")
    return {"output": _load(path), "steps": 1}


@functools.cache
def budgets(fixtures: str, p95_latency_ms: float, max_cost_usd: float) -> dict[str, Any]:
    """One figure for the whole suite, from the fixtures' own `meta`."""
    metas = [_load(path).get("meta", {}) for path in _by_name(fixtures).values()]
    latencies = sorted(float(meta.get("latency_ms", 0)) for meta in metas)
    latency = latencies[round(0.95 * (len(latencies) - 1))]
    cost = sum(float(meta.get("cost_usd", 0)) for meta in metas) / len(metas)
    terms = [
        1 if used <= most else max(2 - used / most, 0)
        for used, most in ((latency, p95_latency_ms), (cost, max_cost_usd))
    ]
    return {
        "score": sum(terms) / 2,
        "passed": min(terms) == 1,
        "reason": f"p95 latency {latency:g} ms, mean cost ${cost:g}",
    }


def filled_in(output: Any, expected: dict[str, Any]) -> dict[str, Any]:
    empty = [key for key in expected if not isinstance(output, dict) or output.get(key) in (None, "", [], {})]
    return {"score": 1 - len(empty) / len(expected), "passed": not empty, "reason": f"missing or empty: {empty}"}


def labels_f1(output: Any, key: str, labels: list[Any]) -> dict[str, Any]:
    got, wanted = set(output.get(key) or ()), set(labels)
    f1 = 2 * len(got & wanted) / (len(got) + len(wanted)) if got or wanted else 1
    return {"score": f1, "passed": got == wanted, "reason": f"got {sorted(got)} for {sorted(wanted)}"}


def matches(output: Any, pattern: str) -> dict[str, Any]:
    text = output.get("output", "") if isinstance(output, dict) else str(output)
    return {"passed": bool(re.search(pattern, text)), "reason": f"{pattern!r} in {text[:200]!r}"}


def conversation(output: Any, expected: Any, key: str, most: int | None) -> None:
    messages = output.get("messages")
    assert messages, "there are no messages"
    assert most is None or len(messages) <= most, f"{len(messages)} messages, over the limit of {most}"
    wanted, got = (expected or {}).get(key), messages[-1].get(key)
    assert wanted in (None, got), f"the last {key} is {got!r} instead of {wanted!r}"


def tool_usage(output: Any, calls: list[Any]) -> None:
    made, wanted = (
        [(call.get("name"), call.get("args")) for call in each] for each in (output.get("tool_calls") or (), calls)
    )
    assert made == wanted, f"called {made} instead of {wanted}"


def workflow(output: Any, edges: dict[str, list[str]]) -> None:
    steps = output.get("calls") or output.get("states") or []
    known = {*edges, *(step for following in edges.values() for step in following)}
    assert steps and known.issuperset(steps), f"the steps {steps} are not all in the workflow"
    for index, step in enumerate(steps[1:]):
        assert step in edges.get(steps[index], ()), f"went from {steps[index]} to {step}"
