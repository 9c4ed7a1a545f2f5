"""A prompt file to messages."""

from pathlib import Path
from typing import Any

from jinja2 import Template, TemplateError, TemplateSyntaxError

from agentlens.core.templates import compile_template, uses_variables, variables_of
from agentlens.core.text_files import NotText, read_text
from agentlens.core.values import as_text
from agentlens.suite.parsing.documents import read_document
from agentlens.suite.parsing.problems import Reading

_CHAT_SUFFIXES = (".yaml", ".yml", ".json")


class Prompt:
    def __init__(self, messages: list[tuple[str, Template]], adds_input: bool) -> None:
        self._messages, self._adds_input = messages, adds_input

    def render(self, given: Any) -> list[dict[str, str]]:
        variables = variables_of(given)
        try:
            messages = [{"role": role, "content": template.render(variables)} for role, template in self._messages]
        except NotText as error:
            raise TemplateError(str(error)) from None
        except RecursionError:
            raise TemplateError("the template includes or calls itself without end") from None
        return messages + [{"role": "user", "content": as_text(given)}] * self._adds_input


def load_prompt(path: Path) -> Prompt:
    """One that names no variable is a preamble, and each case's input follows it. Raises UsageError."""
    reading = Reading(path)
    sources = _chat(path, reading) if path.suffix.lower() in _CHAT_SUFFIXES else [("", read_text(path), 1)]
    templates, is_filled_in = [], False
    for role, source, line in sources:
        try:
            is_filled_in |= uses_variables(source, path.parent)
            templates.append((role or ("user" if is_filled_in else "system"), compile_template(source, path.parent)))
        except TemplateSyntaxError as error:
            remedy = "put literal braces between {% raw %} and {% endraw %}"
            reading.problems.add(path, line + error.lineno - 1, f"{error.message}; {remedy}.")
        except NotText as error:
            reading.problems.add(error.path, error.line, error.problem)
        except RecursionError:
            reading.problems.add(path, line, "the template is nested too deeply; flatten it.")
    reading.problems.raise_if_any()
    return Prompt(templates, adds_input=not is_filled_in)


def _chat(path: Path, reading: Reading) -> list[tuple[str, str, int]]:
    document = read_document(path, reading)
    if document is None:
        return []
    value, place = document
    if not (isinstance(value, list) and value):
        place.report("a chat prompt is a list of messages, such as `- {role: system, content: Be brief.}`.")
        return []
    sources = []
    for index, message in enumerate(value):
        if isinstance(message, dict) and message.keys() == {"role", "content"} and isinstance(message["content"], str):
            sources.append((as_text(message["role"]), message["content"], place.at(index).line))
        else:
            place.at(index).report("a message has a `role` and a text `content`; quote one that starts with `{{`.")
    return sources
