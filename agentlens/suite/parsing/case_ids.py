"""Ids for cases that have none. They follow from a case's content, so that moving it changes nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from agentlens.core.messages import is_messages
from agentlens.suite.fingerprint import fingerprint, situation_fingerprint
from agentlens.suite.model import Case

# Only plain words, since ids are shown and stored where secrets are not masked.
_WORD = re.compile(r"(?<!\S)[^\W\d_]{1,12}(?=[.,:;!?]?(?:\s|$))")
_WORDS = 4
_DIGITS = 8


def id_for(given: Any, *more: Any) -> str:
    """The first words of the input, and a digest of it and of `more`."""
    words = [word[0].lower() for word in islice(_WORD.finditer(_main_text(given)[:200]), _WORDS)]
    return "-".join([*(words or ["case"]), fingerprint([given, *more])[:_DIGITS]])


def _main_text(given: Any) -> str:
    if is_messages(given):
        return _main_text(given[-1].get("content"))
    if isinstance(given, dict | list):
        texts = map(_main_text, given.values() if isinstance(given, dict) else given)
        return max(texts, key=lambda text: (len(text), text), default="")
    return given if isinstance(given, str) else ""


def name_cases(cases: list[Case], unnamed: Sequence[tuple[int, Any]]) -> None:
    """`unnamed` has the index of each case that needs an id, and its own evaluators.

    Cases with one input are told apart by what they demand. They become a group, being no independent evidence.
    """
    alike = defaultdict(list)
    for index, evaluators in unnamed:
        alike[id_for(cases[index].input)].append((index, evaluators))
    for shared, members in alike.items():
        if len(members) == 1:
            cases[members[0][0]] = replace(cases[members[0][0]], id=shared)
            continue
        demands = {index: _demands(cases[index], evaluators) for index, evaluators in members}
        differ, used = len(set(demands.values())) > 1, Counter[str]()
        for index in sorted(demands, key=lambda index: fingerprint([cases[index].metadata, cases[index].tags])):
            name = f"{shared}-{demands[index][:_DIGITS]}" if differ else shared
            used[name] += 1
            name += f"-{used[name]}" if used[name] > 1 else ""
            cases[index] = replace(cases[index], id=name, group=cases[index].group or shared)


def _demands(case: Case, evaluators: Any) -> str:
    expected = [] if case.expected is UNSET else [case.expected]
    return fingerprint([expected, evaluators, situation_fingerprint(case), case.min_score, case.expected_failure])
