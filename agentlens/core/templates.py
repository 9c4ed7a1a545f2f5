"""Templates that a suite's author wrote. Case data only ever fills them in, and is never read as one."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from jinja2 import FunctionLoader, StrictUndefined, Template, Undefined, meta
from jinja2.loaders import split_template_path
from jinja2.sandbox import ImmutableSandboxedEnvironment

from agentlens.core.text_files import read_text
from agentlens.core.values import as_text, encode_written, meaning

_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"sort_keys": True, "default": encode_written}
_ENVIRONMENT.tests |= {
    "none": lambda value: meaning(value) is None,
    "true": lambda value: meaning(value) is True,
    "false": lambda value: meaning(value) is False,
    "boolean": lambda value: isinstance(meaning(value), bool),
}


@lru_cache(maxsize=256)
def compile_template(source: str, folder: Path | None = None, write: Callable[[Any], str] = as_text) -> Template:
    """It may include the files in and below `folder`. `write` turns each value that it prints into text."""
    environment = _ENVIRONMENT.overlay(
        loader=FunctionLoader(partial(_included, folder)) if folder else None,
        finalize=lambda value: value if isinstance(value, Undefined) else write(value),
    )
    return environment.from_string(source)


def _included(folder: Path, name: str) -> str | None:
    path = folder.joinpath(*split_template_path(name))
    return read_text(path) if path.is_file() else None


def uses_variables(source: str, folder: Path, depth: int = 10) -> bool:
    parsed = _ENVIRONMENT.parse(source)
    included = (folder / name for name in meta.find_referenced_templates(parsed) if name and depth)
    texts = (read_text(path) for path in included if path.is_file())
    return bool(meta.find_undeclared_variables(parsed)) or any(
        uses_variables(text, folder, depth - 1) for text in texts
    )


@lru_cache(maxsize=256)
def variables_in(source: str) -> frozenset[str]:
    """Raises TemplateSyntaxError."""
    return frozenset(meta.find_undeclared_variables(_ENVIRONMENT.parse(source)))


def sole_variable(source: str) -> str:
    """The name, if the template is just `{{ name }}`."""
    return source[2:-2].strip() if source.startswith("{{") and source.endswith("}}") else ""


def variables_of(given: Any) -> dict[str, Any]:
    """`input`, and a mapping's keys by their own names."""
    return {"input": given, **(given if isinstance(given, Mapping) else {})}


def fill(shape: Any, variables: Mapping[str, Any]) -> Any:
    """JSON data with every text rendered. One that is just `{{ name }}` becomes that value, of whatever type."""
    if isinstance(shape, dict):
        return {key: fill(item, variables) for key, item in shape.items()}
    if isinstance(shape, list):
        return [fill(item, variables) for item in shape]
    if not isinstance(shape, str):
        return shape
    name = sole_variable(shape)
    return variables[name] if name in variables else compile_template(shape).render(variables)
