"""Evaluators that compare the output with a value: exactly, or by the field's own measures of likeness."""

import asyncio
import builtins
import threading
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar, Literal

from msgspec import UNSET, Meta

from agentlens.core.values import as_text, count, shorten
from agentlens.evaluators.base import CannotScore, Evaluator, Outcome, Sample
from agentlens.evaluators.json_data import as_data, differences, not_json
from agentlens.evaluators.reasons import contrast, excerpt, findings, listing, show

LABEL_LIMIT = 80
NO_LABEL = "(no answer)"
DEFAULT_SIMILARITY = 0.8
Share = Annotated[float, Meta(ge=0, le=1)]


class ValueEvaluator(Evaluator, frozen=True, kw_only=True):
    """Compares with its own `value`, else with the case's `expected`."""

    shorthand: ClassVar[str | None] = "value"

    value: Any = UNSET
    ignore_case: bool = False

    def problem_with(self, expected: Any) -> str | None:
        if self.value is UNSET and expected is UNSET:
            return "there is nothing to compare with: give the case an `expected`, or the evaluator a `value`"
        return None

    def wanted(self, expected: Any) -> Any:
        if problem := self.problem_with(expected):
            raise CannotScore(problem)
        return expected if self.value is UNSET else self.value

    def fold(self, text: str) -> str:
        return text.casefold() if self.ignore_case else text


class FragmentEvaluator(ValueEvaluator, frozen=True, kw_only=True):
    """Looks for a piece of the output, so an empty value would pass everything."""

    def __post_init__(self) -> None:
        if self.value == "":
            raise ValueError("`value` is empty, which every output matches")

    def problem_with(self, expected: Any) -> str | None:
        if self.value is not UNSET:
            return None
        if expected == "" or expected == []:
            return "`expected` is empty, which every output matches"
        return super().problem_with(expected)


class ExactMatch(ValueEvaluator, frozen=True, kw_only=True):
    trim: bool = False

    def evaluate(self, sample: Sample) -> Outcome:
        output, wanted = sample.output, self.wanted(sample.expected)
        if isinstance(output, str) and not isinstance(wanted, str) and sample.field is None:
            if not isinstance(wanted, Mapping | list | tuple):
                wanted = as_text(wanted)
            elif (output := as_data(output)) is UNSET:
                return Outcome(0.0, False, f"{not_json(sample.output)}, instead of {show(wanted)}")
        if isinstance(output, str) and isinstance(wanted, str):
            if self.trim:
                output, wanted = output.strip(), wanted.strip()
            if self.fold(output) != self.fold(wanted):
                return Outcome(0.0, False, f"got {contrast(output, wanted)}")
        elif found := findings(differences(output, wanted)):
            return Outcome(0.0, False, found)
        return Outcome(1.0, True, f"got {show(output)}")


class Contains(FragmentEvaluator, frozen=True, kw_only=True):
    any: tuple[Any, ...] | None = None
    all: tuple[Any, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        lists = [values for values in (self.any, self.all) if values is not None]
        if len(lists) + (self.value is not UNSET) > 1:
            raise ValueError("give only one of `value`, `any` and `all`")
        # Under negation a bare list could mean "none of these" or "not all of these".
        if isinstance(self.value, list | tuple):
            raise ValueError("say which of the list must appear: `{any: [...]}` or `{all: [...]}`")
        if builtins.any(not values or "" in values for values in lists):
            raise ValueError("`any` and `all` need at least one value, and no empty ones")

    def problem_with(self, expected: Any) -> str | None:
        return None if self.any or self.all else super().problem_with(expected)

    def evaluate(self, sample: Sample) -> Outcome:
        wanted = self.any or self.all or self.wanted(sample.expected)
        text = as_text(sample.output)
        folded = self.fold(text)
        found: list[str] = []
        missing: list[str] = []
        position = 0
        for value in wanted if isinstance(wanted, list | tuple) else (wanted,):
            fragment = as_text(value)
            at = folded.find(self.fold(fragment))
            if at < 0:
                missing.append(show(fragment))
            else:
                position = position if found else at
                found.append(show(fragment))
        if found and (self.any or not missing):
            return Outcome(1.0, True, f"found {listing(found)} in {excerpt(text, position)}")
        return Outcome(len(found) / len(found + missing), False, f"did not find {listing(missing)} in {show(text)}")


class StartsWith(FragmentEvaluator, frozen=True, kw_only=True):
    def evaluate(self, sample: Sample) -> Outcome:
        text, prefix = as_text(sample.output), as_text(self.wanted(sample.expected))
        if self.fold(text).startswith(self.fold(prefix)):
            return Outcome(1.0, True, f"{show(text)} starts with {show(prefix)}")
        return Outcome(0.0, False, f"starts with {contrast(shorten(text, len(prefix) + 40), prefix)}")


class Label(ValueEvaluator, frozen=True, kw_only=True):
    def evaluate(self, sample: Sample) -> Outcome:
        wanted, predicted = self._class_of(self.wanted(sample.expected)), self._class_of(sample.output)
        labels = (shorten(wanted, LABEL_LIMIT), shorten(predicted, LABEL_LIMIT))
        if predicted == wanted:
            return Outcome(1.0, True, f"labelled {show(predicted)}", labels)
        return Outcome(0.0, False, f"labelled {contrast(predicted, wanted)}", labels)

    def labels_without_answer(self, expected: Any) -> tuple[str, str] | None:
        """Keeps a trial that gave no label in the confusion matrix, or crashing would raise recall."""
        if self.problem_with(expected):
            return None
        return shorten(self._class_of(self.wanted(expected)), LABEL_LIMIT), NO_LABEL

    def _class_of(self, value: Any) -> str:
        return self.fold(as_text(value).strip())


class EditDistance(ValueEvaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "max_distance"

    max_distance: int | None = None

    def __post_init__(self) -> None:
        if self.max_distance is not None and self.max_distance < 0:
            raise ValueError("`max_distance` cannot be negative")

    def evaluate(self, sample: Sample) -> Outcome:
        from rapidfuzz.distance import Levenshtein

        text, wanted = as_text(sample.output), as_text(self.wanted(sample.expected))
        pair = self.fold(text), self.fold(wanted)
        distance = Levenshtein.distance(*pair)
        length = max(1, *map(len, pair))
        similarity = (length - distance) / length
        passed = similarity >= DEFAULT_SIMILARITY if self.max_distance is None else distance <= self.max_distance
        limit = "" if self.max_distance is None else f" (limit {self.max_distance})"
        got = contrast(text, wanted) if distance else show(text)
        return Outcome(similarity, passed, f"{count(distance, 'edit')} away{limit}, {similarity:.0%} alike: got {got}")


class SameAnswer(ExactMatch, frozen=True, kw_only=True):
    """A property: a harmless rewording leaves the output as it was. `explore` gives such cases that as `expected`."""

    needs_usual_output: ClassVar[bool] = True

    def problem_with(self, expected: Any) -> str | None:
        return None

    def evaluate(self, sample: Sample) -> Outcome:
        return Outcome(1.0, True, "not a rewording") if sample.expected is UNSET else ExactMatch.evaluate(self, sample)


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
