"""Evaluators that compare the output with a value."""

import builtins
from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec import UNSET

from agentlens.core.values import SPELLINGS, as_text, count, shorten
from agentlens.evaluators.base import CannotScore, Check, Evaluator, Outcome, Sample, overruled
from agentlens.evaluators.json_data import as_data, differences, not_json
from agentlens.evaluators.plain_text import folded, searchable
from agentlens.evaluators.reasons import contrast, excerpt, findings, listing, show

LABEL_LIMIT = 80
NO_LABEL = "(no answer)"
DEFAULT_SIMILARITY = 0.8


class ValueEvaluator(Evaluator, frozen=True, kw_only=True):
    """Compares with its own `value`, else with the case's `expected`."""

    shorthand: ClassVar[str | None] = "value"

    value: Any = UNSET
    ignore_case: bool = False
    fold_punctuation: bool = False

    def problem_with(self, expected: Any) -> str | None:
        if self.value is UNSET and expected is UNSET:
            return "there is nothing to compare with: give the case an `expected`, or the evaluator a `value`"
        return None

    def wanted(self, expected: Any) -> Any:
        if problem := self.problem_with(expected):
            raise CannotScore(problem)
        return expected if self.value is UNSET else self.value

    def fold(self, text: str) -> str:
        return folded(text, case=self.ignore_case, punctuation=self.fold_punctuation)


class FragmentEvaluator(ValueEvaluator, frozen=True, kw_only=True):
    """Looks for a piece of the output, so an empty value would pass everything."""

    reads_as_text: ClassVar[bool] = True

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
        if self.trim and isinstance(output, str) and isinstance(wanted, str):
            output, wanted = output.strip(), wanted.strip()  # So that the reason points past the spaces.
        is_same_text = isinstance(output, str) and isinstance(wanted, str) and output == wanted
        if not is_same_text and (found := findings(differences(output, wanted, fold=self.fold))):
            return Outcome(0.0, False, found)
        return Outcome(1.0, True, f"got {show(output)}")

    def fold(self, text: str) -> str:
        return super().fold(text.strip() if self.trim else text)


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
        fragments = list(map(as_text, wanted)) if isinstance(wanted, (list, tuple)) else [as_text(wanted)]
        texts = searchable(sample.output, fragments)
        text, searched = texts[0], list(map(self.fold, texts))
        found: list[str] = []
        missing: list[str] = []
        position = 0
        for fragment in fragments:
            for each in searched:
                if (at := each.find(self.fold(fragment))) >= 0:
                    position = position if found else at
                    found.append(show(fragment))
                    break
            else:
                missing.append(show(fragment))
        if found and (self.any or not missing):
            return Outcome(1.0, True, f"found {listing(found)} in {excerpt(text, position)}")
        return Outcome(len(found) / len(found + missing), False, f"did not find {listing(missing)} in {show(text)}")


class StartsWith(FragmentEvaluator, frozen=True, kw_only=True):
    def evaluate(self, sample: Sample) -> Outcome:
        prefix = as_text(self.wanted(sample.expected))
        text, *_ = texts = searchable(sample.output, [prefix])
        if any(self.fold(each).startswith(self.fold(prefix)) for each in texts):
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
        text = as_text(value).strip()
        # A spreadsheet saves TRUE, and Python prints True.
        return self.fold(as_text(SPELLINGS.get(text, text)))


class EditDistance(ValueEvaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "max_distance"
    reads_as_text: ClassVar[bool] = True

    max_distance: int | None = None

    def __post_init__(self) -> None:
        if self.max_distance is not None and self.max_distance < 0:
            raise ValueError("`max_distance` cannot be negative")

    def problem_in(self, check: Check) -> str | None:
        return overruled("max_distance", self.max_distance is not None, check)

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

    def reads_expected(self) -> bool:
        return self.value is UNSET

    def evaluate(self, sample: Sample) -> Outcome:
        return Outcome(1.0, True, "not a rewording") if sample.expected is UNSET else ExactMatch.evaluate(self, sample)
