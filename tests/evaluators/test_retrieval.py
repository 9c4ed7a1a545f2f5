import json

import pytest

from agentlens.core.records import Document, ToolCall, Trace
from agentlens.evaluators.base import Check
from agentlens.evaluators.judges import Faithfulness, Judge
from agentlens.evaluators.retrieval import ContextPrecision, ContextRecall
from agentlens.runner.retrieval import whole_context, with_context
from agentlens.worker import documents

RETURNS = Document("Returns take\n30 days. No fee.", "r1", "returns.md")
SHIPPING = Document("Shipping is free.", "s1", "shipping.md")


@pytest.mark.parametrize(
    ("evaluator", "value", "passed"),
    [
        (ContextRecall(documents=("returns.md", "s1")), 1, True),
        (ContextRecall(documents=("returns.md", "tax.md")), 0.5, False),
        (ContextRecall(documents=("returns.md", "tax.md"), threshold=0.5), 0.5, True),
        (ContextRecall(documents=("returns.md",), k=1), 0, False),
        (ContextRecall(documents=("returns",)), 0, False),
        (ContextRecall(documents=("take 30 days",), by="text"), 1, True),
        (ContextPrecision(documents=("returns.md",)), 0.5, False),
        (ContextPrecision(documents=("shipping.md", "tax.md"), k=1), 1, True),
    ],
)
def test_recall_and_precision(score, evaluator, value, passed):
    scored = score(evaluator, context=(SHIPPING, RETURNS, RETURNS))
    assert (scored.value, scored.passed) == (value, passed)


def test_retrieving_nothing_fails_and_the_documents_may_be_the_expected_ones(score):
    assert not any(score(kind(), "", ["r1"], context=()).passed for kind in (ContextRecall, ContextPrecision))
    assert score(ContextRecall(), "", [7], context=(Document("7"),)).passed


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize(
    ("evaluator", "context"),
    [
        (ContextRecall(documents=("r1",)), None),
        (ContextPrecision(documents=("r1",)), None),
        (Faithfulness(), None),
        (Judge(criteria="Cites a source.", context=True), None),
        (ContextRecall(documents=("r1",)), (Document(RETURNS.text),)),
        (ContextRecall(documents=("30 days",), by="text"), (Document(id="r1"),)),
        (Faithfulness(), (Document(id="r1"),)),
    ],
)
def test_what_could_not_be_seen_decides_nothing(trial, evaluator, context, negate):
    unscored = trial([Check("check", evaluator, negate)], "answer", context=context).unscored
    assert "is unknown" in unscored or "has no" in unscored


def test_a_retrievers_results_are_the_context_only_where_all_were_seen():
    def context(*calls, **trace):
        return with_context(Trace(tool_calls=calls, **trace), ["search"]).context

    found, other = ToolCall("search", {}, ["one"]), ToolCall("refund", {}, "done")
    assert context(found, other, ToolCall("search", error="slow")) == (Document("one"),)
    assert context(other) == ()
    assert context(found, ToolCall("search", only_asked=True)) is None
    assert context(found, unseen="the gateway is off") is None
    assert context(found, unseen="the gateway is off", watched_tools=("search",)) == (Document("one"),)
    assert context(found, context=(RETURNS,)) == (RETURNS,)
    turns = [Trace(context=(RETURNS,)), Trace(), Trace(context=(SHIPPING,))]
    assert (whole_context(turns, []), whole_context(turns, ["search"])) == ((RETURNS, SHIPPING), None)


@pytest.mark.parametrize(
    "found",
    [
        [{"page_content": "text", "id": "made-up", "metadata": {"id": 7, "source": "a.md"}}],
        [[{"content": "text", "id": 7, "url": "a.md"}, 0.9]],
        {"query": "q", "results": [{"text": "text", "doc_id": "7", "source": "a.md"}]},
        {"ids": [["7"]], "documents": [["text"]], "metadatas": [[{"source": "a.md"}]]},
        {"matches": [{"id": "7", "score": 0.5, "metadata": {"text": "text", "source": "a.md"}}]},
        {"hits": {"hits": [{"_id": "7", "_source": {"body": "text", "path": "a.md"}}]}},
    ],
)
def test_documents_are_read_as_data_or_as_json_text(found):
    assert documents.read(found) == documents.read(json.dumps(found)) == [{"text": "text", "id": "7", "source": "a.md"}]
