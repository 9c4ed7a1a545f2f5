"""A prompt file to messages."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Template, TemplateError, TemplateSyntaxError

from agentlens.core.messages import (
    Message,
    as_content,
    as_messages,
    content_from,
    image_part,
    is_messages,
    is_parts,
    marked_text,
    with_images,
)
from agentlens.core.templates import compile_template, sole_variable, uses_variables, variables_of
from agentlens.core.text_files import NotText, read_text
from agentlens.core.values import as_text
from agentlens.suite.parsing.documents import read_document
from agentlens.suite.parsing.problems import Reading

_CHAT_SUFFIXES = (".yaml", ".yml", ".json")


class _Entry(NamedTuple):
    role: str
    template: Template
    sole_variable: str

    def render(self, variables: Mapping[str, Any]) -> list[Message]:
        whole = variables.get(self.sole_variable)
        if is_messages(whole):
            return as_messages(whole)
        content = as_content(whole) if is_parts(whole) else content_from(self.template.render(variables))
        return [{"role": self.role, "content": content}]


class Prompt:
    def __init__(self, entries: list[_Entry], adds_input: bool) -> None:
        self._entries, self._adds_input = entries, adds_input

    def render(self, given: Any, images: Sequence[str] = ()) -> list[Message]:
        """Those of the case's `images` that the template does not place go with the user's last message."""
        variables = variables_of(given)
        try:
            messages = [message for entry in self._entries for message in entry.render(variables)]
        except NotText as error:
            raise TemplateError(str(error)) from None
        except RecursionError:
            raise TemplateError("the template includes or calls itself without end") from None
        messages += as_messages(given) if self._adds_input else []
        sent = [part for each in messages if isinstance(each.get("content"), list) for part in each["content"]]
        left = [url for url in images if image_part(url) not in sent]
        return with_images(messages, left) if left else messages


def load_prompt(path: Path) -> Prompt:
    """One that names no variable is a preamble, and each case's input follows it. Raises UsageError."""
    reading = Reading(path)
    sources = _chat(path, reading) if path.suffix.lower() in _CHAT_SUFFIXES else [("", read_text(path), 1)]
    entries, is_filled_in = [], False
    for role, source, line in sources:
        try:
            is_filled_in |= uses_variables(source, path.parent)
            role = role or ("user" if is_filled_in else "system")
            entries.append(
                _Entry(role, compile_template(source, path.parent, marked_text), sole_variable(source.strip()))
            )
        except TemplateSyntaxError as error:
            remedy = "put literal braces between {% raw %} and {% endraw %}"
            reading.problems.add(path, line + error.lineno - 1, f"{error.message}; {remedy}.")
        except NotText as error:
            reading.problems.add(error.path, error.line, error.problem)
        except RecursionError:
            reading.problems.add(path, line, "the template is nested too deeply; flatten it.")
    reading.problems.raise_if_any()
    return Prompt(entries, adds_input=not is_filled_in)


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
