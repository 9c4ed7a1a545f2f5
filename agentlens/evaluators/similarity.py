"""Evaluators of how alike the output and a value are, by the field's own measures."""

import asyncio
import threading
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar, Literal

from msgspec import UNSET, Meta

from agentlens.evaluators.base import Check, Evaluator, Outcome, Sample, overruled
from agentlens.evaluators.plain_text import folded, readable
from agentlens.evaluators.reasons import contrast

Share = Annotated[float, Meta(ge=0, le=1)]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Line_Break=Complex_Context}"
"""Scripts without spaces between words, in which each character counts as one. The last class is Thai and its like."""
_WORD = rf"(?V1)[{_UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}]--[{_UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]*"
_STANDS_ALONE = rf"(?V1)[{_UNSPACED}]\p{{M}}*|[\p{{P}}--[\p{{ASCII}}\u2019]]"
"""What BLEU's usual tokenizer would leave joined to its neighbours."""


class _Likeness(Evaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "value"
    reads_as_text: ClassVar[bool] = True
    library: ClassVar[tuple[str, str]]
    """Its module, and the extra that installs it."""

    value: str | None = None
    threshold: Share = 0.75

    def __post_init__(self) -> None:
        if find_spec(self.library[0]) is None:
            raise ValueError(f"install AgentLens with its `{self.library[1]}` extra")

    def problem_with(self, expected: Any) -> str | None:
        return "give it a `value`, or the case an `expected`" if self.value is None and expected is UNSET else None

    def problem_in(self, check: Check) -> str | None:
        return overruled("threshold", self.threshold != type(self)().threshold, check)

    async def evaluate(self, sample: Sample) -> Outcome:
        wanted = sample.expected if self.value is None else self.value
        output, wanted = folded(readable(sample.output)), folded(readable(wanted))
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

        # Texts may be equal and still too short to have a word, or a pair of words, in common.
        if output.strip() == wanted.strip() or (_words(output) or None) == _words(wanted):
            return 1.0
        scorer = RougeScorer([self.variant], tokenizer=SimpleNamespace(tokenize=_words))
        return float(scorer.score(wanted, output)[self.variant].fmeasure)


def _words(text: str) -> list[str]:
    """For English, those of ROUGE's own tokenizer, which drops every letter but a to z."""
    import regex
    from rouge_score.tokenizers import DefaultTokenizer

    english = DefaultTokenizer(use_stemmer=True)
    words = regex.findall(_WORD, folded(text, case=True))
    return [english.tokenize(word)[0] if word.isascii() else word for word in words]


class Bleu(_Likeness, frozen=True, kw_only=True):
    """Sentence BLEU, from 0 to 1."""

    library = ("sacrebleu", "text-metrics")

    threshold: Share = 0.5

    def measure(self, output: str, wanted: str) -> float:
        import regex
        from sacrebleu import sentence_bleu

        if output == wanted:
            return 1.0
        output, wanted = (regex.sub(_STANDS_ALONE, r" \g<0> ", text) for text in (output, wanted))
        return float(sentence_bleu(output, [wanted]).score) / 100
