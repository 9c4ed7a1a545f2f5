"""Whether the agent retrieved the documents that it should have."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from msgspec import UNSET, Meta

from agentlens.core.records import Document, Trace
from agentlens.core.values import as_text, count
from agentlens.evaluators.base import CannotScore, Check, Evaluator, Outcome, Sample, overruled, refusal
from agentlens.evaluators.plain_text import folded
from agentlens.evaluators.reasons import listing, show


def context_of(trace: Trace) -> list[Document]:
    """Each document once, where it was first retrieved."""
    if trace.context is None:
        raise CannotScore(
            "the retrieved context is unknown. Have the agent return `retrieved_context`, even when it is empty, "
            "or list under `retrievers` a tool whose calls and results are in the trace"
        )
    return list(dict.fromkeys(trace.context))


def _label(document: Document) -> str:
    return show(document.source or document.id or document.text or "", 40)


def _tidy(text: str) -> str:
    return " ".join(folded(text).split())


class _Retrieval(Evaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "documents"

    documents: tuple[Any, ...] | None = None
    by: Literal["id", "text"] = "id"
    """`id`: an entry is a document's id, source or whole text. `text`: it is a passage that the document holds."""
    k: Annotated[int, Meta(ge=1)] | None = None
    """Only the first so many that were retrieved count."""
    threshold: Annotated[float, Meta(gt=0, le=1)] = 1.0

    def __post_init__(self) -> None:
        if self.documents is not None:
            self._wanted(UNSET)

    def problem_with(self, expected: Any) -> str | None:
        return refusal(self._wanted, expected)

    def reads_context(self) -> bool:
        return True

    def problem_in(self, check: Check) -> str | None:
        if check.field or check.in_file or check.unfence:
            return "it looks at the retrieved context; remove `field`, `in_file` and `unfence`"
        return overruled("threshold", self.threshold != 1, check)

    def evaluate(self, sample: Sample) -> Outcome:
        wanted, retrieved = self._wanted(sample.expected), context_of(sample.trace)[: self.k]
        hits = [self._entries_in(document, wanted) for document in retrieved]
        score, reason = self._measure(wanted, retrieved, hits)
        if score < 1 and (
            unnamed := [each for each, hit in zip(retrieved, hits, strict=True) if self._hides(each, hit)]
        ):
            lack, remedy = ("id or source", "`by: text`") if self.by == "id" else ("text", "`by: id`")
            raise CannotScore(f"the retrieved {_label(unnamed[0])} has no {lack}; report it, or match with {remedy}")
        return Outcome(score, round(score, 12) >= self.threshold, reason)

    def _measure(self, wanted: list[str], retrieved: list[Document], hits: list[set[str]]) -> tuple[float, str]:
        raise NotImplementedError

    def _wanted(self, expected: Any) -> list[str]:
        entries = expected if self.documents is None else self.documents
        if not isinstance(entries, list | tuple) or not entries:
            raise ValueError("list at least one document, in `documents` or in the case's `expected`")
        if bad := [
            each for each in entries if each is None or isinstance(each, dict | list) or not _tidy(as_text(each))
        ]:
            raise ValueError(f"a document is given as an id or a passage, not as {show(bad[0])}")
        return list(dict.fromkeys(_tidy(as_text(each)) for each in entries))

    def _entries_in(self, document: Document, wanted: Sequence[str]) -> set[str]:
        if self.by == "text":
            text = _tidy(document.text or "")
            return {entry for entry in wanted if entry in text}
        return {_tidy(name) for name in (document.id, document.source, document.text) if name}.intersection(wanted)

    def _hides(self, document: Document, hits: set[str]) -> bool:
        """Whether it may be a wanted one all the same. A text of one word is taken for an id."""
        if hits or self.by == "text":
            return document.text is None and not hits
        return not (document.id or document.source) and len((document.text or "").split()) > 1


class ContextRecall(_Retrieval, frozen=True, kw_only=True):
    """The share of the listed documents that were retrieved."""

    def _measure(self, wanted: list[str], retrieved: list[Document], hits: list[set[str]]) -> tuple[float, str]:
        missing = [show(entry, 60) for entry in wanted if not any(entry in each for each in hits)]
        found, got = len(wanted) - len(missing), listing(list(dict.fromkeys(map(_label, retrieved))), 6)
        reason = f"retrieved {found} of {count(len(wanted), 'listed document')}"
        return found / len(wanted), f"{reason}; missing {listing(missing)}; got {got or 'none'}" if missing else reason


class ContextPrecision(_Retrieval, frozen=True, kw_only=True):
    """The share of the retrieved documents that are listed."""

    def _measure(self, wanted: list[str], retrieved: list[Document], hits: list[set[str]]) -> tuple[float, str]:
        if not retrieved:
            return 0.0, "retrieved nothing"
        others = [_label(document) for document, hit in zip(retrieved, hits, strict=True) if not hit]
        listed = len(retrieved) - len(others)
        reason = f"{listed} of {count(len(retrieved), 'retrieved document')} listed"
        return listed / len(retrieved), f"{reason}; also got {listing(others, 6)}" if others else reason
