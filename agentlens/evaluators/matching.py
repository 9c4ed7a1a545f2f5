"""Expected data in which a value may be a rule, such as `{$matches: PATTERN}`, and the pairing of items with items."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, field

from agentlens.core.values import as_text, encode_written, meaning
from agentlens.evaluators.json_data import Step, differences, format_path
from agentlens.evaluators.numbers import exact
from agentlens.evaluators.patterns import search
from agentlens.evaluators.reasons import listing, show

Fits = Sequence[Sequence[bool]]
_Amount = Annotated[float, Meta(ge=0)]


class _Rule(Struct, frozen=True, forbid_unknown_fields=True):
    def failure(self, actual: Any, extra_keys: bool) -> str | None:
        """Words to follow "is VALUE, which"."""
        raise NotImplementedError


class _Matches(_Rule, frozen=True):
    pattern: Annotated[str, Meta(min_length=1)] = field(name="$matches")
    ignore_case: bool = False

    def __post_init__(self) -> None:
        search(self.pattern, "")

    def failure(self, actual: Any, extra_keys: bool) -> str | None:
        is_scalar = isinstance(actual, str | int | float)
        found = is_scalar and search(self.pattern, as_text(actual), ignore_case=self.ignore_case)
        return None if found else f"does not match /{self.pattern}/"


class _About(_Rule, frozen=True):
    number: int | float = field(name="$about")
    tolerance: _Amount = 0
    tolerance_pct: _Amount = 0

    def failure(self, actual: Any, extra_keys: bool) -> str | None:
        if isinstance(actual, bool) or not isinstance(actual, int | float):
            return "is not a number"
        wanted = exact(self.number)
        allowed = max(exact(self.tolerance), abs(wanted) * exact(self.tolerance_pct) / 100)
        return None if abs(exact(actual) - wanted) <= allowed else f"is not {wanted} ± {allowed.normalize():f}"


class _AnyOrder(_Rule, frozen=True):
    items: list[Any] = field(name="$any_order")

    def failure(self, actual: Any, extra_keys: bool) -> str | None:
        if not isinstance(actual, list | tuple):
            return "is not a list"
        pairs = match_in_any_order([[fits(item, want, extra_keys) for item in actual] for want in self.items])
        used = set(pairs.values())
        problems = [f"lacks {show(want)}" for place, want in enumerate(self.items) if place not in pairs]
        problems += [f"has the extra {show(item)}" for place, item in enumerate(actual) if place not in used]
        return listing(problems, separator=" and ") or None


class _Absent(_Rule, frozen=True):
    absent: bool = field(name="$absent")

    def __post_init__(self) -> None:
        if self.absent is not True:
            raise ValueError("it can only be `true`")

    def failure(self, actual: Any, extra_keys: bool) -> str | None:
        return "is not absent"


_RULES: dict[str, type[_Rule]] = {"$matches": _Matches, "$about": _About, "$any_order": _AnyOrder, "$absent": _Absent}


def is_rule(expected: Any) -> bool:
    """Any other key that starts with `$` is data, as in a MongoDB query."""
    return isinstance(expected, Mapping) and not _RULES.keys().isdisjoint(expected)


def _rule(expected: Mapping[str, Any]) -> _Rule:
    key = next(key for key in expected if key in _RULES)
    try:
        return msgspec.convert(msgspec.to_builtins(expected, enc_hook=encode_written), _RULES[key])
    except msgspec.ValidationError as error:
        raise ValueError(f"`{key}` is not written rightly in {show(expected)}: {error}") from None


def validate_rules(expected: Any) -> None:
    """Raises ValueError."""
    if is_rule(expected):
        _rule(expected)
    if isinstance(expected, Mapping | list | tuple):
        for part in expected.values() if isinstance(expected, Mapping) else expected:
            validate_rules(part)


def mismatches(actual: Any, expected: Any, extra_keys: bool) -> Iterator[str]:
    def by_rule(part: Any, wanted: Any, path: tuple[Step, ...]) -> list[str] | None:
        if not is_rule(wanted):
            return None
        rule, place = _rule(wanted), format_path(path) or "it"
        if part is UNSET:
            return [] if isinstance(rule, _Absent) else [f"{place} is absent instead of {show(wanted)}"]
        failure = rule.failure(meaning(part), extra_keys)
        return [f"{place} is {show(part)}, which {failure}"] if failure else []

    return differences(actual, expected, extra_keys=extra_keys, by_rule=by_rule)


def fits(actual: Any, expected: Any, extra_keys: bool) -> bool:
    return next(mismatches(actual, expected, extra_keys), None) is None


def match_in_order(fits: Fits) -> dict[int, int]:
    """The most pairs, expected to actual, that keep both orders: a longest common subsequence."""
    rows, columns = len(fits), len(fits[0]) if fits else 0
    best = [[0] * (columns + 1) for _ in range(rows + 1)]
    for e in reversed(range(rows)):
        for a in reversed(range(columns)):
            best[e][a] = best[e + 1][a + 1] + 1 if fits[e][a] else max(best[e + 1][a], best[e][a + 1])
    pairs, e, a = {}, 0, 0
    while e < rows and a < columns:
        if fits[e][a]:
            pairs[e] = a
            e, a = e + 1, a + 1
        elif best[e][a + 1] >= best[e + 1][a]:
            a += 1
        else:
            e += 1
    return pairs


def match_in_any_order(fits: Fits) -> dict[int, int]:
    """The most pairs, expected to actual, by augmenting paths.

    Taking the first fit is not enough: a loose expectation could use up the only item that a precise one accepts.
    """
    owners: dict[int, int] = {}

    def place(e: int, visited: set[int]) -> bool:
        candidates = [a for a, fit in enumerate(fits[e]) if fit]
        # Free items first, so that a run of identical calls does not recurse.
        for a in sorted(candidates, key=owners.__contains__):
            if a not in visited:
                visited.add(a)
                if a not in owners or place(owners[a], visited):
                    owners[a] = e
                    return True
        return False

    for e in range(len(fits)):
        place(e, set())
    return {e: a for a, e in owners.items()}
