"""Tests to cases."""

from collections.abc import Sequence
from typing import Any

from agentlens.importers.promptfoo.adapter.text import to_text
from agentlens.importers.promptfoo.assertions import read_assertions
from agentlens.importers.promptfoo.evaluators import Translator
from agentlens.importers.promptfoo.project import Project, unique_slug
from agentlens.importers.promptfoo.tests import Test


def write_cases(tests: Sequence[Test], providers_give_text: bool, project: Project) -> tuple[list[Any], list[Any]]:
    """A case for each test, and the evaluators that they all start with."""
    cases: dict[str, dict[str, Any]] = {}
    defaults = []
    for test in tests:
        gives_text = test.provider.gives_text if test.provider else providers_give_text
        is_text = gives_text and "__transform" not in test.settings
        is_text &= isinstance(test.settings.get("__providerOutput", ""), str)
        translator, names = Translator(project, is_text, test.threshold is not None), list[str]()
        default, own = (
            translator.evaluators(read_assertions(written, test.variables, test.judge, project), names)
            for written in (test.default_assertions, test.assertions)
        )
        defaults.append(default)
        # Not by position, so that importing again after adding a test keeps the others' history.
        name = unique_slug(test.description or " ".join(map(to_text, test.variables.values())), cases, "case")
        cases[name] = _case(name, test, default + own)
    shared = defaults[0] if defaults and all(each == defaults[0] for each in defaults) else []
    for case in cases.values():
        if own := case.pop("evaluators")[len(shared) :]:
            case["evaluators"] = own
    return list(cases.values()), shared


def _case(name: str, test: Test, evaluators: list[Any]) -> dict[str, Any]:
    case: dict[str, Any] = {"id": name, "description": test.description, "input": test.input, "metadata": test.metadata}
    case = {key: value for key, value in case.items() if value or key == "input"}
    has_no_weight = bool(evaluators) and all(each.get("weight") == 0 for each in evaluators)
    if test.threshold is not None and evaluators:
        if not 0 <= test.threshold <= (0 if has_no_weight else 1):
            test.place.at("threshold").report(f"no score from these assertions can be judged by {test.threshold:g}.")
        case["min_score"] = test.threshold
    return case | {"evaluators": evaluators + ["no_error"] * has_no_weight}
