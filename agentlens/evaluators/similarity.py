"""How close a text is to the expected one, by the field's own libraries, which are extras."""

import asyncio
import threading
from functools import cache
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar, Literal

from msgspec import UNSET, Meta

from agentlens.core.values import as_text
from agentlens.evaluators.base import Evaluator, Outcome, Sample
from agentlens.evaluators.reasons import contrast

Share = Annotated[float, Meta(ge=0, le=1)]


class _Likeness(Evaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "value"
    library: ClassVar[tuple[str, str]]
    """Its module, and the extra that installs it."""

    value: str | None = None
    threshold: Share = 0.75

    def __post_init__(self) -> None:
        if find_spec(self.library[0]) is None:
            raise ValueError(f"install AgentLens with its `{self.library[1]}` extra")

    def problem_with(self, expected: Any) -> str | None:
        return "give it a `value`, or the case an `expected`" if self.value is None and expected is UNSET else None

    async def evaluate(self, sample: Sample) -> Outcome:
        output, wanted = as_text(sample.output), as_text(sample.expected) if self.value is None else self.value
        # In a thread, so that a slow measure does not hold up the gateway.
        score = round(min(max(await asyncio.to_thread(self.measure, output, wanted), 0), 1), 9)
        return Outcome(
            score, score >= self.threshold, f"{score:.3f}, needing {self.threshold:g}: {contrast(output, wanted)}"
        )

    def measure(self, output: str, wanted: str) -> float:
        raise NotImplementedError


_one_encoding = threading.Lock()


@cache
def _encoder(model: str) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model)


class Similar(_Likeness, frozen=True, kw_only=True):
    """The cosine of the two texts' embeddings."""

    library = ("sentence_transformers", "embeddings")

    model: str = "sentence-transformers/all-MiniLM-L6-v2"

    def measure(self, output: str, wanted: str) -> float:
        with _one_encoding:
            one, other = _encoder(self.model).encode(
                [output, wanted], normalize_embeddings=True, show_progress_bar=False
            )
        return float(one @ other)


class Rouge(_Likeness, frozen=True, kw_only=True):
    """ROUGE's F-measure, on stemmed words."""

    library = ("rouge_score", "text-metrics")

    variant: Literal["rouge1", "rouge2", "rougeL"] = "rougeL"

    def measure(self, output: str, wanted: str) -> float:
        from rouge_score.rouge_scorer import RougeScorer

        return float(RougeScorer([self.variant], use_stemmer=True).score(wanted, output)[self.variant].fmeasure)


class Bleu(_Likeness, frozen=True, kw_only=True):
    """Sentence BLEU, from 0 to 1."""

    library = ("sacrebleu", "text-metrics")

    threshold: Share = 0.5

    def measure(self, output: str, wanted: str) -> float:
        from sacrebleu import sentence_bleu

        return float(sentence_bleu(output, [wanted]).score) / 100
