"""Figures as people read them, the same in gates' reasons and in every report."""

import math
from collections.abc import Sequence

from agentlens.core.metrics import find_metric
from agentlens.core.values import count, shorten

MAY_BE_NOISE = "; noise could have flipped this"


def amount(metric: str, value: float | None, signed: bool = False) -> str:
    if value is None:
        return "–"
    size, known = abs(value), find_metric(metric, {})
    match known and known.unit:
        case "share":
            text = f"{size * 100:.1f}" + (" pts" if signed else "%")
        case "score":
            text = f"{size:.3f}"
        case "ms" if size >= 1000:
            text = f"{size / 1000:,.2f} s"
        case "ms":
            text = f"{size:.{0 if size >= 100 else 1 if size >= 1 else 3}f} ms"
        case "count" | "tokens" as unit:
            text = f"{size:,.{0 if size >= 100 or unit == 'tokens' else 2}f}"
        case unit:
            decimals = max(2, min(2 - math.floor(math.log10(size)), 6)) if size else 2
            text = f"{'$' * (unit == 'usd')}{size:,.{decimals}f}"
    return _sign(value, text, signed) + text


def percent(value: float | None) -> str:
    if value is None:
        return "–"
    text = f"{abs(value):,.1f}%"
    return _sign(value, text, signed=True) + text


def _sign(value: float, shown: str, signed: bool) -> str:
    if not any(digit in shown for digit in "123456789"):
        return ""
    return "−" if value < 0 else "+" if signed else ""


def interval(metric: str, low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "–"
    return f"{amount(metric, low, signed=True).removesuffix(' pts')} to {amount(metric, high, signed=True)}"


def name(text: str) -> str:
    """Sentences put users' names between backticks, which a renderer shows as code and as nothing else."""
    return "`" + " ".join(shorten(text, 120).replace("`", "'").split()) + "`"


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(map(name, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def were_fixed(cases: int) -> str:
    return f"{count(cases, 'case')} {'was' if cases == 1 else 'were'} fixed"
