"""A verdict as text for people and programs. Renderers show the verdict; they decide nothing."""

from collections.abc import Callable
from importlib import import_module

DEFAULT_MARKER = "agentlens-report"

FORMATS = {
    "text": "terminal",
    "markdown": "markdown",
    "json": "json_file",
    "html": "html",
    "junit": "junit",
    "csv": "spreadsheet",
}
"""Each format's module, which has a `render` function and is imported only when used."""


def renderer(name: str) -> Callable[..., str]:
    render: Callable[..., str] = import_module(f"{__name__}.{FORMATS[name]}").render
    return render
