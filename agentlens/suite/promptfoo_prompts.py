"""A promptfoo prompt file and a case's variables, to the text that a provider gets."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentlens.core.javascript import parsed, plain, to_json
from agentlens.core.nunjucks import TemplateError, render
from agentlens.core.text_files import read_text
from agentlens.suite.parsing.documents import read_document
from agentlens.suite.parsing.problems import Reading, Unreadable
from agentlens.suite.parsing.yaml_text import parse_yaml

SETTINGS = "promptfoo"
"""The key of a case's metadata that holds what its test set besides variables. No variable is ever read as one."""
_READ_BY_LINE = re.compile(r"anthropic:|(vertex|bedrock):(?!converse:).*claude")
_UNCLOSED_TAG = re.compile(r"\{%[^%\n]*$|\{\{[^}\n]*$|\{#[^#\n]*$", re.MULTILINE)


def prompts_in(path: Path, reading: Reading) -> list[str]:
    """A chat's template is JSON. Raises NotText."""
    if path.suffix in (".yaml", ".yml"):
        document = read_document(path, reading)
        return [to_json(plain(document[0]), indent=2)] if document else []
    if path.suffix not in (".txt", ".jsonl"):
        return [read_text(path)]
    pieces = re.split(r"(?m)^[ \t]*---[ \t\r]*$" if path.suffix == ".txt" else "\n", read_text(path))
    return [piece.strip() for piece in pieces if piece.strip()]


def uses_conversation(source: str) -> bool:
    return bool(re.search(r"\{[{%][^}]*(?<![\w.])_conversation\b", source))


def fill_prompt(source: str, variables: Mapping[str, Any]) -> str:
    """JSON is parsed first, so that a quote in a variable cannot break it."""
    data = parsed(source)
    if isinstance(data, list | dict):
        return to_json(render(data, variables), indent=2)
    return source if is_literal(source) else str(render(source, variables))


def is_literal(source: str) -> bool:
    """promptfoo fills nothing in where a line leaves a tag open."""
    return bool(_UNCLOSED_TAG.search(source)) and not re.search(r"\{%\s*endraw\s*%\}", source)


def is_chat(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(each, dict) and "role" in each for each in data)


def messages_in(prompt: str, model: str | None = None) -> list[dict[str, Any]]:
    if _READ_BY_LINE.match(model or "") and not isinstance(parsed(prompt), list):
        return _messages_by_line(prompt)
    data = _yaml_in(prompt) if prompt.lstrip().startswith("- role:") else parsed(prompt)
    if data is None and re.match(r'\s*\[\s*\{\s*"role"', prompt):
        raise TemplateError("once filled in, the chat is not JSON; write its variables as `{{ name | dump }}`")
    return list(data) if is_chat(data) else [{"role": "user", "content": prompt}]


def _messages_by_line(prompt: str) -> list[dict[str, Any]]:
    """As promptfoo reads a text for Claude: without blank lines and indentation, and with the roles that lines name."""
    system, spoken = list[tuple[str, list[str]]](), list[tuple[str, list[str]]]()
    for line in filter(None, (each.strip() for each in prompt.split("\n"))):
        role, _, said = line.partition(":") if ":" in line else ("", "", "")
        if role == "system":
            system = [(role, [said.strip()])]
        elif role in ("user", "assistant"):
            spoken.append((role, [said.strip()]))
        elif role == "thinking":
            raise TemplateError("a line that starts with `thinking:` is a setting to promptfoo; move it to `params`")
        elif spoken:
            spoken[-1][1].append(line)
        else:
            spoken.append(("user", [line]))
    return [{"role": role, "content": "\n".join(lines)} for role, lines in [*system, *spoken] or [("user", [])]]


def _yaml_in(prompt: str) -> Any:
    try:
        return plain(parse_yaml(prompt, 0).value)
    except Unreadable:
        raise TemplateError("once filled in, the chat is not YAML; save the prompt as a .yaml file") from None


def wants_json(params: Mapping[str, Any]) -> bool:
    """promptfoo then parses the answer."""
    shape = params.get("response_format")
    return isinstance(shape, dict) and shape.get("type") == "json_schema"
