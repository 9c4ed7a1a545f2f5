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


def messages_in(prompt: str) -> list[dict[str, Any]]:
    data = _yaml_in(prompt) if prompt.lstrip().startswith("- role:") else parsed(prompt)
    if data is None and re.match(r'\s*\[\s*\{\s*"role"', prompt):
        raise TemplateError("once filled in, the chat is not JSON; write its variables as `{{ name | dump }}`")
    return list(data) if is_chat(data) else [{"role": "user", "content": prompt}]


def _yaml_in(prompt: str) -> Any:
    try:
        return plain(parse_yaml(prompt, 0).value)
    except Unreadable:
        raise TemplateError("once filled in, the chat is not YAML; save the prompt as a .yaml file") from None


def wants_json(params: Mapping[str, Any]) -> bool:
    """promptfoo then parses the answer."""
    shape = params.get("response_format")
    return isinstance(shape, dict) and shape.get("type") == "json_schema"
