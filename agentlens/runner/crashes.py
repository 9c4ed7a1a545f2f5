"""Tells a crash that comes from taking a change apart from the break under study."""

import re
from collections.abc import Callable, Iterable

from agentlens.core.records import Trace, Trial

_EXCEPTION = re.compile(r"\b(\w*(?:Error|Exception))\b.*")
_OF_MISSING_CODE = re.compile(r"\b(Name|UnboundLocal|Import|ModuleNotFound|Attribute|Type|Reference|FileNotFound)Error")
_FOLDER_OR_ADDRESS = re.compile(r"/[^\s'\"]*/|0x[0-9a-f]+")


def new_crash(trial: Trial, others: Iterable[Trial], names_absent_code: Callable[[str], object]) -> str | None:
    """Its error, if it failed with one that the `others` never had: of another kind, or for want of code."""
    if trial.passed is not False:
        return None
    known, fatal = {error for other in others for error in _errors(other.trace)}, _fatal(trial.trace)
    if fatal and _kind(fatal) not in map(_kind, known):
        return fatal
    new = (error for error in _errors(trial.trace) if error not in known)
    return next((error for error in new if _OF_MISSING_CODE.search(error) and names_absent_code(error)), None)


def _errors(trace: Trace) -> list[str]:
    """Also those that a tool raised, or that the agent caught."""
    handled = filter(None, (trace.caught, *(call.error for call in trace.tool_calls)))
    return [*filter(None, [_fatal(trace)]), *(_FOLDER_OR_ADDRESS.sub("", error) for error in handled)]


def _fatal(trace: Trace) -> str | None:
    """A program's error may be only its exit code, and its exception among what it printed."""
    if not trace.error:
        return None
    printed = [] if trace.timed_out or _EXCEPTION.search(trace.error) else list(_EXCEPTION.finditer(trace.printed))
    return _FOLDER_OR_ADDRESS.sub("", printed[-1][0] if printed else trace.error)


def _kind(error: str) -> str:
    """The exception's name, or else the message up to its first figure or colon."""
    named = _EXCEPTION.search(error)
    return named[1] if named else re.split(r"[\d:]", error)[0]
