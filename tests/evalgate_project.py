"""An EvalGate project with every evaluator that needs no model."""

import json

EVALUATORS = [
    {"name": "shape", "type": "SCHEMA", "schema_path": "eval/schema.json", "weight": 0.5},
    {"name": "priority", "type": "category", "expected_field": "priority", "min_score": 0.6},
    {"name": "classes", "type": "classification", "expected_field": "priority"},
    {"name": "filled", "type": "required_fields"},
    {"name": "pattern", "type": "regex", "pattern_path": "eval/patterns.json"},
    {"name": "budgets", "type": "budgets", "weight": 0.2},
    {"name": "overlap", "type": "rouge_bleu", "expected_field": "output", "metric": "rouge1"},
    {"name": "talk", "type": "conversation", "expected_final_field": "content", "max_turns": 2},
    {"name": "tools", "type": "tool_usage", "expected_tool_calls": {"a": [{"name": "find", "args": {"id": 1}}]}},
    {"name": "flow", "type": "workflow", "workflow_path": "eval/flow.json"},
]
CONFIG = {
    "budgets": {"p95_latency_ms": 1000, "max_cost_usd_per_item": 0.02},
    "fixtures": {"path": "eval/fixtures/**/*.json"},
    "outputs": {"path": "out/**/*.json"},
    "evaluators": EVALUATORS,
    "gate": {"min_overall_score": 0.5},
}
_EXPECTED = {"priority": "P1", "output": "refund issued", "content": "bye"}
_GOOD = _EXPECTED | {
    "messages": [{"content": "bye"}],
    "tool_calls": [{"name": "find", "args": {"id": 1}}],
    "calls": ["x", "y"],
}
_BAD = {"priority": "P2", "output": "no refund", "messages": [{"content": "no"}], "calls": ["y", "x"]}
_FILES = {
    ".github/evalgate.yml": CONFIG,
    "eval/schema.json": {"required": ["content"]},
    "eval/patterns.json": {"a": "^refund", "b": "^refund"},
    "eval/flow.json": {"edges": {"x": ["y"]}},
    **{
        f"eval/fixtures/{name}.json": {
            "input": name,
            "expected": _EXPECTED,
            "meta": {"latency_ms": 1500, "cost_usd": 0.01},
        }
        for name in "abc"
    },
    **{f"out/{name}.json": output for name, output in zip("abc", (_GOOD, _BAD, _GOOD), strict=True)},
}
FILES = {name: json.dumps(data) for name, data in _FILES.items()}
