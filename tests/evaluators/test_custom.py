import json

import pytest

from agentlens.core.records import ToolCall
from agentlens.core.values import WrittenFloat
from agentlens.evaluators.custom import UserFunction


class Returning:
    def __init__(self, result):
        self.result = result

    async def call(self, function, arguments):
        self.function, self.arguments = function, json.loads(json.dumps(arguments))
        return self.result


@pytest.mark.parametrize(
    ("returned", "value", "passed"),
    [
        (True, 1, True),
        (False, 0, False),
        (1, 1, True),
        (0.5, 0.5, True),
        (0.49, 0.49, False),
        ({"score": 0.7}, 0.7, True),
        ({"score": 0.9, "passed": False}, 0.9, False),
        ({"passed": False, "reason": "too long"}, 0, False),
    ],
)
def test_results(score, returned, value, passed):
    result = score(UserFunction("checks:tone", {}), "hi", services=Returning(returned))
    assert (result.value, result.passed) == (value, passed)
    assert result.reason == "too long" or result.reason.startswith("checks:tone returned")


@pytest.mark.parametrize(
    "returned", [None, float("nan"), 1.1, -1, "yes", [], {}, {"passed": "false"}, {"pass": False, "score": 1}]
)
def test_anything_else_is_unscored(trial, returned):
    assert "return a bool" in trial([UserFunction("checks:tone", {})], services=Returning(returned)).unscored


def test_the_function_is_offered_json_data_with_every_key(score):
    services = Returning(True)
    function = UserFunction("checks:tone", {"limit": WrittenFloat("1.50")})
    score(function, "hi", services=services, tool_calls=(ToolCall("find"),))
    trace = services.arguments.pop("trace")
    assert trace["steps"] is None
    call = {"name": "find", "arguments": None, "result": None, "error": None, "agent": None, "only_asked": False}
    assert trace["tool_calls"] == [call]
    offered = {"input": "question", "output": "hi", "expected": None, "metadata": {"source": "tests"}, "limit": 1.5}
    assert (services.function, services.arguments) == ("checks:tone", offered)


def test_an_option_cannot_replace_the_output():
    with pytest.raises(ValueError, match="already passed"):
        UserFunction("checks:tone", {"output": "x"})
