"""Reasoning that a model writes into its text, between `<think>` and `</think>`."""

import json
import re

_OPENING, _CLOSING = "<think>", "</think>"
# A tag in the middle of a line is being talked about.
_BLOCK = re.compile(r"(?:^|(?<=</think>))[ \t]*<think>(.*?)(?:</think>|\Z)", re.DOTALL | re.MULTILINE)
_UNOPENED = re.compile(r"(?<!`)</think>")


def split_thinking(text: str) -> tuple[str, str]:
    """The answer and the reasoning. Reasoning that never ends leaves no answer."""
    if "think>" not in text or _is_json(text):
        return text, ""
    # Some chat templates write the opening tag into the prompt.
    closing = _UNOPENED.search(text)
    whole = _OPENING + text if closing and _OPENING not in text[: closing.start()] else text
    blocks = list(_BLOCK.finditer(whole))
    if not blocks:
        return text, ""
    answer = _BLOCK.sub("", whole).strip() if blocks[-1][0].endswith(_CLOSING) else ""
    return answer, "\n\n".join(filter(None, (block[1].strip() for block in blocks)))


def _is_json(text: str) -> bool:
    """A tag inside one of its strings is only quoted."""
    try:
        json.loads(text.strip().strip("`").removeprefix("json"))
    except (ValueError, RecursionError):
        return False
    return True
