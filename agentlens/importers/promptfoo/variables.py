"""A test's variables, to the input of each of its cases."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from agentlens.importers.promptfoo.adapter.scripts import script_in
from agentlens.importers.promptfoo.adapter.templates import render
from agentlens.importers.promptfoo.adapter.text import to_json, to_text
from agentlens.importers.promptfoo.project import FILE, Project, Refused, is_file
from agentlens.suite.parsing.problems import quoted

_MOST_REFERENCES = 5
_MEDIA = re.compile(r"\.(pdf|png|jpe?g|gif|webp|bmp|svg|mp[34]|wav|ogg|webm|[cm]?ts)$", re.IGNORECASE)


def expand(variables: Mapping[str, Any], lists_too: bool, project: Project) -> Iterator[dict[str, Any]]:
    choices = []
    for value in variables.values():
        expands = lists_too and isinstance(value, list) and value and isinstance(value[0], str)
        choices.append([each for item in (value if expands else [value]) for each in _loaded(item, project)])
    for values in product(*choices):
        yield _resolved(dict(zip(variables, values, strict=True)))


def _loaded(value: Any, project: Project) -> list[Any]:
    if script_in(value):
        return [project.code(value)]
    if is_file(value):
        project.note("Variables from files are copied into the cases.")
        return [_content(path, project) for path in project.find(value)]
    return [value.removesuffix("\n") if isinstance(value, str) else value]


def _content(path: Path, project: Project) -> str:
    if _MEDIA.search(path.name):
        raise Refused(f"the variable {quoted(FILE + path.name)} cannot be carried over; only text can")
    return to_json(project.document(path)[0]) if path.suffix in (".yaml", ".yml") else project.text(path).strip()


def _resolved(variables: dict[str, Any]) -> dict[str, Any]:
    for _ in range(_MOST_REFERENCES):
        before = variables
        variables = {name: filled(value, before) if isinstance(value, str) else value for name, value in before.items()}
        if variables == before:
            break
    return variables


def filled(shape: Any, variables: Mapping[str, Any]) -> Any:
    """Fills a template in now, which is refused if it names something that is only known in a run."""
    later = [name for name, value in variables.items() if script_in(value)] + ["env"] * ("env" not in variables)
    for name in later:
        if re.search(rf"\{{[{{%][^}}]*(?<![\w.]){re.escape(name)}\b", to_text(shape)):
            raise Refused(f"`{name}` is only known in a run, so only a prompt or a script can use it")
    return render(shape, variables)
