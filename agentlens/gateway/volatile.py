"""What differs in a request from run to run, though the code is the same: random ids, and the time of the run."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

UUID, DATE, TIME, WEEKDAY = "uuid", "date", "time", "weekday"
RANDOM_UUID = r"[0-9a-f]{8}-?[0-9a-f]{4}-?[1467][0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}"
"""Versions 3 and 5 are made from a name, and so mean something. git grep must understand this too."""

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_KINDS = {
    UUID: f"(?i:{RANDOM_UUID})",
    TIME: rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?|{_CLOCK}(?: ?[AP]M)?|1\d{{9}}(?:\d{{3}}|\.\d{{1,9}})?",
    DATE: rf"\d{{4}}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}|{_MONTH} \d\d?,? \d{{4}}|\d\d? {_MONTH},? \d{{4}}",
    WEEKDAY: r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day",
}
_ANY_KIND = "|".join(f"(?P<{kind}>{form})" for kind, form in _KINDS.items())
# A value may also follow the `\n` of JSON, or a prefix like `call_`.
_VALUE = re.compile(rf"(?=[0-9a-fA-FJMNOSTW])(?:(?<![0-9A-Za-z])|(?<=\\[nt]))(?:{_ANY_KIND})(?![0-9A-Za-z])")
_DATE_FORMS: tuple[str, ...] = ("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y")
_DATE_FORMS += tuple(form.replace("%B", month) for form in ("%B %d %Y", "%d %B %Y") for month in ("%B", "%b"))
_CLOCK_FORMS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p")
_ZONES: dict[str, tzinfo | None] = {"local": None, "utc": UTC}
_SLACK_S = 60
"""A time without seconds lies up to a minute back."""
_LONGEST_CACHED = 50_000


class Value(NamedTuple):
    kind: str
    text: str
    origin: tuple[str, ...] = ()
    """How the run may have made it, such as "today, written so". Empty for a value that means something."""


def split_values(text: str) -> tuple[str, tuple[Value, ...]]:
    """The text with a mark in place of each value that could be volatile, and those values."""
    return _split(text) if len(text) <= _LONGEST_CACHED else _split.__wrapped__(text)


@lru_cache(maxsize=2048)
def _split(text: str) -> tuple[str, tuple[Value, ...]]:
    values = []

    def mark(found: re.Match[str]) -> str:
        values.append(Value(str(found.lastgroup), found[0]))
        return f"\0{found.lastgroup}\0"  # JSON holds no raw NUL, so no request can imitate this.

    return _VALUE.sub(mark, text), tuple(values)


def find_values(text: str) -> list[re.Match[str]]:
    return list(_VALUE.finditer(text))


def replace_values(text: str, new: Mapping[str, str]) -> str:
    return _VALUE.sub(lambda found: new.get(found[0], found[0]), text)


def bare(uuid: str) -> str:
    return uuid.replace("-", "").lower()


def with_origins(values: tuple[Value, ...], began: float, is_given: Callable[[Value], bool]) -> list[Value]:
    """Those of one message. `is_given` says that a value comes from somewhere else than this run."""
    now, found = time.time(), []
    for value in values:
        origin = _ORIGINS[value.kind](value.text, began, now)
        found.append(value._replace(origin=origin) if origin and not is_given(value) else value)
    # "We close on Monday" names no day of the run. Only beside the run's date can a weekday do so.
    is_dated = any(value.origin for value in found if value.kind in (DATE, TIME))
    return [value if is_dated or value.kind != WEEKDAY else value._replace(origin=()) for value in found]


def day_of(value: Value) -> str | None:
    """The part of it that names a day, if any."""
    if value.kind == TIME:
        return value.text[:10] if value.text[4:5] == "-" else None
    return None if value.kind == UUID else value.text


def _days(began: float, now: float) -> list[tuple[str, date]]:
    """With the name of their zone: in the evening, UTC's today may be a wrong date."""
    dated = ((name, datetime.fromtimestamp(at, zone).date()) for name, zone in _ZONES.items() for at in (began, now))
    return sorted(set(dated))


@lru_cache(maxsize=4096)
def _readings(text: str, forms: tuple[str, ...]) -> list[tuple[str, datetime]]:
    found = []
    for form in forms:
        with suppress(ValueError):
            found.append((form, datetime.strptime(text, form)))
    return found


def _as_today(text: str, began: float, now: float) -> tuple[str, ...]:
    days = _days(began, now)
    if not any(str(day.year) in text for _, day in days):
        return ()
    readings = _readings(text.replace(",", ""), _DATE_FORMS)
    return tuple(f"{form} {zone}" for form, read in readings for zone, day in days if read.date() == day)


def _as_weekday(text: str, began: float, now: float) -> tuple[str, ...]:
    return tuple(zone for zone, day in _days(began, now) if text == f"{day:%A}")


def _as_now(text: str, began: float, now: float) -> tuple[str, ...]:
    """The zone is part of the origin: a change from UTC to local time is a change."""
    moments: list[tuple[str, float]] = []
    if ":" not in text:
        in_ms = text.isdigit() and len(text) == 13
        moments.append(("ms", int(text) / 1000) if in_ms else ("s", float(text)))
    elif text[4:5] == "-":
        with suppress(ValueError, OverflowError):
            read = datetime.fromisoformat(text)
            zones = {f"{read:%z}": read.tzinfo} if read.tzinfo else _ZONES
            moments += [(f"iso {name}", read.replace(tzinfo=zone).timestamp()) for name, zone in zones.items()]
    else:
        for form, read in _readings(text.replace(" ", ""), _CLOCK_FORMS):
            for name, zone in _ZONES.items():
                today = datetime.fromtimestamp(now, zone).date()
                moments.append((f"{form} {name}", datetime.combine(today, read.time(), zone).timestamp()))
    return tuple(origin for origin, moment in moments if began - _SLACK_S <= moment <= now + 1)


_ORIGINS: dict[str, Callable[[str, float, float], tuple[str, ...]]] = {
    UUID: lambda text, began, now: (f"{UUID} {len(text)}",),
    DATE: _as_today,
    TIME: _as_now,
    WEEKDAY: _as_weekday,
}
