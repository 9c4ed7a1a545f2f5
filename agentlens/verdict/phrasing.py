"""Figures as people read them, the same in gates' reasons and in every report."""

import math
from collections.abc import Sequence

from agentlens.core.values import shorten
from agentlens.stats.study import is_resource


def amount(metric: str, value: float | None, signed: bool = False) -> str:
    if value is None:
        return "–"
    size = abs(value)
    if metric == "pass_rate":
        text = f"{size * 100:.1f}" + (" pts" if signed else "%")
    elif metric == "cost_usd":
        text = f"${size:,.{max(2, min(2 - math.floor(math.log10(size)), 6)) if size else 2}f}"
    elif metric.startswith("latency"):
        text = f"{size / 1000:,.2f} s" if size >= 1000 else f"{size:.{0 if size >= 100 else 1 if size >= 1 else 3}f} ms"
    elif is_resource(metric):
        text = f"{size:,.{0 if size >= 100 or metric == 'tokens' else 2}f}"
    else:
        text = f"{size:.3f}"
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


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def name(text: str) -> str:
    """Sentences put users' names between backticks, which a renderer shows as code and as nothing else."""
    return "`" + " ".join(shorten(text, 120).replace("`", "'").split()) + "`"


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(map(name, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
