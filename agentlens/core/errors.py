"""Failures that end a command with a message and an exit code, never a traceback."""

from collections.abc import Iterable


class AgentLensError(Exception):
    """The message names the cause and the remedy."""

    exit_code: int


class UsageError(AgentLensError):
    """Bad usage, a bad input file, or a candidate that cannot be loaded."""

    exit_code = 2


class NoVerdict(AgentLensError):
    """The question could not be answered, through no fault of the change."""

    exit_code = 3


class DeadBase(NoVerdict):
    """Earlier code does not work, so nothing can be learnt from it."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no name is close."""
    from difflib import SequenceMatcher, get_close_matches

    by_folded = {name.casefold(): name for name in known}
    near = get_close_matches(word.casefold(), by_folded, n=3)
    likeness = {name: SequenceMatcher(None, word.casefold(), name).ratio() for name in near}
    near = [name for name in near if likeness[name] > likeness[near[0]] - 0.15]
    return f" Did you mean {' or '.join(f'`{by_folded[name]}`' for name in near)}?" if near else ""
