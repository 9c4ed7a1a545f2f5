"""A verdict as text for people and programs. Renderers show the verdict; they decide nothing."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentlens.verdict.model import Verdict

DEFAULT_MARKER = "agentlens-report"

FORMATS = {"text": "terminal", "markdown": "markdown", "json": "json_file"}
"""Each format's module, which has a `render` function and is imported only when used."""


def renderer(name: str) -> Callable[["Verdict"], str]:
    render: Callable[[Verdict], str] = import_module(f"{__name__}.{FORMATS[name]}").render
    return render
