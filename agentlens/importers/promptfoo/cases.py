"""Tests as cases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agentlens.core.javascript import to_text
from agentlens.importers.promptfoo.assertions import Translator, read_assertions
from agentlens.importers.promptfoo.project import Project, unique_slug
from agentlens.importers.promptfoo.tests import Test
from agentlens.suite.parsing.documents import Entry
from agentlens.suite.promptfoo_prompts import SETTINGS

MOST_TURNS = 50


@dataclass(frozen=True, eq=False)
class WrittenCase:
    id: str
    test: Test
    evaluators: list[Any]
    earlier: tuple[Test, ...] = ()
    """Its conversation so far."""

    def as_data(self, without: int) -> dict[str, Any]:
        """`without` counts the first evaluators, which the suite has as its defaults."""
        test, turn = self.test, {"turn": len(self.earlier) + 1} if self.earlier else {}
        first, *later = (each.input for each in (*self.earlier, test))
        case = {
            "description": test.description,
            "turns": later,
            "metadata": test.metadata | ({SETTINGS: test.settings} if test.settings else {}),
            "evaluators": [each | turn for each in self.evaluators[without:]],
        }
        least = {"min_score": test.threshold} if test.threshold is not None and self.evaluators else {}
        return {"id": self.id, "input": first} | least | {key: value for key, value in case.items() if value}


def write_cases(
    tests: Sequence[Test], providers_give_text: bool, project: Project
) -> tuple[list[WrittenCase], list[Any]]:
    """A case for each test, and the evaluators that they all start with."""
    cases: dict[str, WrittenCase] = {}
    defaults = []
    for test in tests:
        read = partial(_evaluators, test, providers_give_text, project)
        for default, own in project.whole_or_not("test", test.place, read):
            defaults.append(default)
            # Not by position, so that importing again after adding a test keeps the others' history.
            name = unique_slug(test.description or " ".join(map(to_text, test.variables.values())), cases, "case")
            cases[name] = WrittenCase(name, test, default + own)
    return list(cases.values()), defaults[0] if defaults and all(each == defaults[0] for each in defaults) else []


def _evaluators(test: Test, providers_give_text: bool, project: Project) -> Iterator[tuple[list[Any], list[Any]]]:
    if SETTINGS in test.metadata:
        test.place.at("metadata").report(f"`{SETTINGS}` in `metadata` is needed for the test's options; rename it.")
    gives_text = test.provider.gives_text if test.provider else providers_give_text
    is_text = gives_text and "transform" not in test.settings
    is_text &= isinstance(test.settings.get("providerOutput", ""), str)
    translator, names = Translator(is_text, test.threshold is not None), list[str]()
    default, own = (
        translator.evaluators(read_assertions(_without_rankings(written, project), test, project), names)
        for written in (test.default_assertions, test.assertions)
    )
    if (written := test.default_assertions + test.assertions) and all(map(_is_ranking, written)):
        test.place.report("a test that only ranks providers would always pass here; give it another assertion.")
    has_no_weight = bool(default + own) and all(each.get("weight") == 0 for each in default + own)
    if test.threshold is not None and default + own and not 0 <= test.threshold <= (0 if has_no_weight else 1):
        test.place.at("threshold").report(f"no score from these assertions can be judged by {test.threshold:g}.")
    yield default, own + [{"no_error": {}}] * has_no_weight


def _is_ranking(assertion: Entry) -> bool:
    return isinstance(assertion[0], dict) and assertion[0].get("type") in ("select-best", "max-score")


def _without_rankings(written: list[Entry], project: Project) -> list[Entry]:
    """A ranking fails every provider but one, however good they all are. It asks nothing of one output."""
    for assertion, place in filter(_is_ranking, written):
        reason = f"`{assertion['type']}` picks a winner among suites, which run apart here; see `pairwise`"
        project.leave_out("assertion", place, reason)
    return [each for each in written if not _is_ranking(each)]


def in_conversations(cases: Sequence[WrittenCase], project: Project) -> list[WrittenCase]:
    """In promptfoo a test goes on from those before it. Trials share nothing, so a case takes those turns again."""
    so_far: defaultdict[str, tuple[Test, ...]] = defaultdict(tuple)
    threaded = []
    for case in cases:
        test, name = case.test, to_text(case.test.metadata.get("conversationId"))
        earlier, so_far[name] = so_far[name], (*so_far[name], test)
        if len(earlier) == MOST_TURNS:
            test.place.stop(f"a conversation has at most {MOST_TURNS} tests; split it with `metadata.conversationId`.")
        if earlier and earlier[0].settings | {"transform": None} != test.settings | {"transform": None}:
            test.place.report("the tests of a conversation must have the same provider, prefix, suffix and scripts.")
        threaded.append(replace(case, earlier=earlier) if earlier else case)
    project.note("With `_conversation`, each case first repeats the earlier tests of its conversation, as `turns`.")
    return threaded
