"""What a step is given: the action's inputs, which all arrive as text, and what the step before left for it."""

import os
import re
from datetime import date
from pathlib import Path

import msgspec

from agentlens.ci.comment import valid_marker
from agentlens.core.errors import UsageError
from agentlens.core.gates import Bounds, CasePassesRule, Gate
from agentlens.core.limits import MOST_REPETITIONS
from agentlens.core.metrics import PASS_RATE

_WORDS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def text(name: str) -> str:
    return os.environ.get(f"AGENTLENS_INPUT_{name.upper().replace('-', '_')}", "").strip()


def flag(name: str) -> bool:
    value = text(name).lower() or "false"
    if value not in _WORDS:
        raise UsageError(f"The input `{name}` is true or false, not `{text(name)}`.")
    return _WORDS[value]


def number(name: str, most: int) -> int | None:
    if not text(name):
        return None
    if not (text(name).isdecimal() and 1 <= int(text(name)) <= most):
        raise UsageError(f"The input `{name}` is a whole number from 1 to {most}, not `{text(name)}`.")
    return int(text(name))


def day(name: str) -> date | None:
    try:
        return date.fromisoformat(text(name)) if text(name) else None
    except ValueError:
        raise UsageError(f"The input `{name}` is a date, such as 2027-01-31, not `{text(name)}`.") from None


def split(value: str) -> list[str]:
    """One a line, or separated by commas outside braces."""
    entries = (entry.strip().removeprefix("- ").strip("'\" ") for entry in re.split(r"\n|,(?![^{\n]*\})", value))
    return [entry for entry in entries if entry and not entry.startswith("#")]


def marker() -> str:
    return valid_marker(text("marker"))


def suites() -> list[Path]:
    """From the working directory. A path that exists is taken whole, commas and all."""
    given = text("suite")
    return [Path(given)] if os.path.exists(given) else list(map(Path, split(given)))


def enter_working_directory() -> None:
    try:
        os.chdir(text("working-directory") or ".")
    except OSError as error:
        raise UsageError(f"The input `working-directory`, {error.filename}: {error.strerror}.") from None


def gates(repetitions: int | None) -> tuple[Gate, ...]:
    """The two gates that can be set without a file."""
    least, threshold = number("min-pass", repetitions or MOST_REPETITIONS), _threshold()
    if least and not repetitions:
        raise UsageError("The input `min-pass` needs `repetitions`: each case must pass that many of them.")
    gates = [] if threshold is None else [Gate(PASS_RATE, Bounds(min=threshold))]
    return (
        (*gates, Gate("case_passes", CasePassesRule(min=least, of=repetitions))) if least and repetitions else (*gates,)
    )


def _threshold() -> float | None:
    given = text("fail-on-threshold")
    if not given:
        return None
    try:
        value = msgspec.convert(given.removesuffix("%").strip(), float, strict=False)
    except msgspec.ValidationError:
        value = -1
    # 0.9 could be a share or a percentage; taking it for 0.9% would switch the gate off unnoticed.
    if not 0 <= value <= 100 or (0 < value <= 1 and not given.endswith("%")):
        raise UsageError(f"The input `fail-on-threshold` is a percentage, such as 90 or 90%, not `{given}`.")
    return value / 100


class Plan(msgspec.Struct, kw_only=True):
    base: str | None = None
    changed: list[str] | None = None
    """The files that differ from the base; None when that is unknown, or does not matter."""
    token_variables: list[str] = []
    """Variables of the job that hold the GitHub token under another name."""
    fetch_error: str | None = None
    """Why the token could not get all the base's files. Credentials that the checkout kept still may."""
    error: str | None = None
    exit_code: int = 0


def step_file(name: str) -> Path:
    """Beside the environment that the action installed for itself."""
    return Path(os.environ["AGENTLENS_PYTHON"]).parents[2] / name


def use_completed_event() -> None:
    """The first step adds the pull request to an event that only names it."""
    if step_file("event.json").exists():
        os.environ["GITHUB_EVENT_PATH"] = str(step_file("event.json"))


def save_plan(plan: Plan) -> None:
    step_file("plan.json").write_bytes(msgspec.json.encode(plan))


def load_plan() -> Plan:
    return msgspec.json.decode(step_file("plan.json").read_bytes(), type=Plan)
