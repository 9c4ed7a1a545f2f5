"""A test's variables: every combination, with files read and references to each other filled in."""

import base64
import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from agentlens.core.javascript import to_json
from agentlens.core.nunjucks import MOST_CHARACTERS, TemplateError, names_in, render
from agentlens.core.text_files import read_text
from agentlens.importers.promptfoo.project import FILE, Project, Refused, is_file
from agentlens.suite.parsing.problems import quoted
from agentlens.suite.promptfoo_prompts import is_literal
from agentlens.worker.scripts import script_in

_MOST_REFERENCES = 5
_REFERENCE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_MEDIA = re.compile(r"\.(pdf|bmp|svg|tiff?|ico|avif|hei[cf]|mp[34]|m4a|mov|wav|ogg|webm)$", re.IGNORECASE)


def expand(variables: Mapping[str, Any], lists_too: bool, project: Project) -> Iterator[dict[str, Any]]:
    choices = []
    for value in variables.values():
        expands = lists_too and isinstance(value, list) and value and isinstance(value[0], str)
        choices.append([each for item in (value if expands else [value]) for each in _loaded(item, project)])
    for values in product(*choices):
        yield _resolved(dict(zip(variables, values, strict=True)), project)


def trimmed_in(combination: Mapping[str, Any], written: Mapping[str, Any]) -> list[str]:
    """The variables that have lost a last newline. promptfoo removes it only after a prompt's function has run."""
    choices = {name: value if isinstance(value, list) else [value] for name, value in written.items()}
    return [name for name, value in combination.items() if isinstance(value, str) and f"{value}\n" in choices[name]]


class ScriptReference(str):
    """Tells a script that the test names from a file's content that only looks like one."""


def _loaded(value: Any, project: Project) -> list[Any]:
    if script_in(value):
        return [ScriptReference(project.code(value))]
    if is_file(value):
        project.note("Variables from files are copied into the cases.")
        return [_content(path, project) for path in project.find(value)]
    return [value.removesuffix("\n") if isinstance(value, str) else value]


def _content(path: Path, project: Project) -> str:
    variable = quoted(FILE + path.name)
    if kind := _IMAGES.get(path.suffix.lower()):
        # For Gemini alone, promptfoo takes such a variable out of the text and sends it as an image.
        if any(each.id.startswith(("google:", "vertex:")) for each in project.providers):
            raise Refused(f"the image {variable} cannot be carried over to Gemini; give the case `images` instead")
        return f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
    if _MEDIA.search(path.name):
        raise Refused(f"the variable {variable} cannot be carried over; only text and common images can")
    return to_json(project.document(path)[0]) if path.suffix in (".yaml", ".yml") else read_text(path).strip()


def _resolved(variables: dict[str, Any], project: Project) -> dict[str, Any]:
    """promptfoo reads a variable as a template. That happens once, here, so that in a run it is only data."""
    texts = [name for name, value in variables.items() if type(value) is str and "{" in value]

    def referred(found: re.Match[str]) -> str:
        return filled(found[0], variables) if found[1] in variables else found[0]

    for name in texts * _MOST_REFERENCES:
        variables[name] = _REFERENCE.sub(referred, variables[name], count=1)
        if len(variables[name]) > MOST_CHARACTERS:
            raise Refused(f"the variable {quoted(name)} grows past {MOST_CHARACTERS:,} characters")
    for name in texts:
        text = variables[name]
        try:
            if not is_literal(text) and names_in(text) <= {*variables, "env"}:
                variables[name] = filled(text, variables)
            if variables[name] != text and _REFERENCE.sub("", text).count("{{") + text.count("{%"):
                project.note(f"The variable {quoted(name)} holds a template, which was filled in once, now.")
        except TemplateError as error:
            project.note(f"The variable {quoted(name)} is kept as it is written, since {error}.")
    return variables


def filled(text: str, variables: Mapping[str, Any]) -> str:
    """Fills a template in now, which is refused if it names something that is only known in a run."""
    later = {name for name, value in variables.items() if isinstance(value, ScriptReference)} | ({"env"} - {*variables})
    if named := later & names_in(text):
        raise Refused(f"`{min(named)}` is only known in a run, so only a prompt or a script can use it")
    return str(render(text, variables))
