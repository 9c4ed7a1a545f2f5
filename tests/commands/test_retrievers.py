"""A command's retrievers, through the command."""

import json

import pytest

AGENT = """
read -r question
[ "$question" = returns ] && calls='{"name": "search", "arguments": {}, "result": ["returns.md"]}'
echo "{\\"output\\": \\"ok\\", \\"tool_calls\\": [$calls]}"
"""


@pytest.mark.parametrize(("name", "passed"), [("search", [True, False, True]), ("serach", [None, None, True])])
def test_no_call_means_nothing_retrieved_only_if_the_name_is_right(project, name, passed):
    cases = [
        {"id": "skips", "input": "hello", "evaluators": [{"not_context_recall": ["secret.md"]}]},
        {"id": "finds", "input": "returns", "evaluators": [{"not_context_recall": ["returns.md"]}]},
        {"id": "other", "input": "bye", "evaluators": ["no_error"]},
    ]
    suite = {"agent": {"command": ["sh", "agent.sh"]}, "retrievers": [name], "concurrency": 1, "cases": cases}
    project.write({"agent.sh": AGENT, "suite.yaml": json.dumps(suite)})
    result = project.agentlens("run", "suite.yaml")
    assert [project.trials()[case["id"]].passed for case in cases] == passed, result.output
    assert ("no trial has called" in result.output) == (name == "serach")
