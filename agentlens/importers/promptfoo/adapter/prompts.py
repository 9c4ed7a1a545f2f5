"""A prompt file and a case's variables, to the text that a provider gets."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .templates import render
from .text import parsed, to_json


def prompts_in(text: str, suffix: str) -> list[str]:
    if suffix not in (".txt", ".jsonl"):
        return [text]
    pieces = re.split(r"(?m)^[ \t]*---[ \t\r]*$" if suffix == ".txt" else "\n", text)
    return [piece.strip() for piece in pieces if piece.strip()]


def fill_prompt(source: str, variables: Mapping[str, Any]) -> str:
    """JSON is parsed first, so that a quote in a variable cannot break it."""
    data = parsed(source)
    if isinstance(data, (list, dict)):
        return to_json(render(data, variables), indent=2)
    return str(render(source, variables))


def is_chat(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(each, dict) and "role" in each for each in data)


def messages_in(prompt: str) -> list[dict[str, Any]]:
    data = parsed(prompt)
    return list(data) if is_chat(data) else [{"role": "user", "content": prompt}]
