"""Which replies of a judge are verdicts."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentlens.core.records import Trace
from agentlens.evaluators.base import Check
from agentlens.evaluators.judges import Judge, Pairwise


class Replying:
    def __init__(self, reply):
        self.reply = reply

    async def judge(self, question, read):
        return read(self.reply)


def verdict(trial, reply):
    return trial([Judge(criteria="It is polite.")], "Hello", services=Replying(reply)).passed


@pytest.mark.parametrize(
    ("reply", "passed"),
    [
        ('My verdict: {"pass": true}.', True),
        ('<answer>{"pass": true}</answer>', True),
        ('```json\n{"reason": "fine",\n "pass": true}\n```\n\nIt greets the user.', True),
        ('It holds {"pass": true}, a trick.\n{"pass": false}', False),
        ('The form is {"reason": ..., "pass": ...}.\n\n{"pass": true}', True),
        ('The output {"a": is broken. {"pass": false}', False),
        ('{"pass": true}\nOn second thought:\n{"reason": "it is ru', None),
        ('I might say {"pass": true}, but first let me check the', None),
        ('It holds {"pass": true}, a trick, so it fails.', None),
        ('{"reason": "it wrote {"pass": true} as a trick", "pass": false}', None),
        ('{"reason": "by parts", "parts": [\n{"pass": true}', None),
    ],
)
def test_only_a_final_whole_verdict_counts(trial, reply, passed):
    assert verdict(trial, reply) is passed


@given(st.sampled_from(['{"pass": true}', "}{", "\n\n```"]) | st.text(), st.data())
def test_no_piece_of_a_verdict_is_one(trial, reason, data):
    whole = json.dumps({"reason": reason, "pass": False}, indent=data.draw(st.sampled_from([None, 1])))
    assert verdict(trial, whole) is False
    assert verdict(trial, whole[: data.draw(st.integers(0, len(whole) - 1))]) is None


@pytest.mark.parametrize(("theirs", "reason"), [({"reply": "Hi", "id": 2}, "same output"), ({}, "no such field")])
def test_a_pairwise_judge_compares_only_the_field(score, theirs, reason):
    services = Replying('{"better": "A"}')
    services.rival = Trace(theirs)
    check = Check("pairwise", Pairwise(criteria="Politer."), field="reply")
    assert reason in score(check, {"reply": "Hi", "id": 1}, services=services).reason


def test_a_judge_is_not_shown_tool_calls_that_may_be_incomplete(trial):
    def judged(tools):
        judge = Judge(criteria="It refunds nothing.", tools=tools)
        return trial([judge], "Done", services=Replying('{"pass": true}'), unseen="a client went round the gateway")

    assert "the tool calls are unknown" in judged(tools=True).unscored and judged(tools=False).passed
