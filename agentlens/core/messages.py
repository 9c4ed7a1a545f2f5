"""Case data and outputs as a model's messages, in the form of OpenAI's chat API, with each image sent as an image.

Templates and a judge's tags work on text. So `marked_text` sets each image's URL between two marks, and `content_from`
cuts the finished text at those marks.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agentlens.core.media import image_in, replace_files
from agentlens.core.values import as_text

Message = dict[str, Any]
Part = dict[str, Any]

_MARK = "\ufffc"  # Unicode's stand-in for an object in a text.
_MARKED = re.compile(rf"{_MARK}((?:data:image/|https?://)[^\s{_MARK}]++){_MARK}")
_ROLES = ("system", "developer", "user", "assistant", "tool")
_CHAT_PARTS = ("text", "image_url", "file", "input_audio")
_TEXT_PARTS = ("text", "input_text", "output_text")
_IMAGE_PARTS = ("image_url", "input_image", "image")
_TEXT_KEYS = {"type", "cache_control", "text"}
_IMAGE_KEYS = {"type", "cache_control", "image_url", "source", "data", "mimeType", "mime_type", "detail"}


def is_messages(value: Any) -> bool:
    return _is_list_of(value, "role", _ROLES) and all("content" in each or "tool_calls" in each for each in value)


def is_parts(value: Any) -> bool:
    """The content of one message, as a list of texts, images and files."""
    return _is_list_of(value, "type", (*_CHAT_PARTS, *_TEXT_PARTS, *_IMAGE_PARTS)) and all(
        isinstance(each.get("text"), str) for each in value if each["type"] in _TEXT_PARTS
    )


def _is_list_of(value: Any, key: str, kinds: tuple[str, ...]) -> bool:
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(each, Mapping) and each.get(key) in kinds for each in value)


def image_part(url: str) -> Part:
    return {"type": "image_url", "image_url": {"url": url}}


def as_parts(content: str | list[Part]) -> list[Part]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content.strip() else []  # Claude refuses a blank one.


def with_images(messages: list[Message], urls: Sequence[str]) -> list[Message]:
    """They go into the user's last message, before its text, where models make most of them."""
    last = max((place for place, each in enumerate(messages) if each["role"] == "user"), default=None)
    if last is None:
        return [*messages, {"role": "user", "content": [*map(image_part, urls)]}]
    content = [*map(image_part, urls), *as_parts(as_content(messages[last].get("content") or ""))]
    return [*messages[:last], {**messages[last], "content": content}, *messages[last + 1 :]]


def as_messages(value: Any) -> list[Message]:
    """A list of messages stays one. Anything else is what the user says."""
    if not is_messages(value):
        return [{"role": "user", "content": as_content(value)}]
    return [each if each.get("content") is None else {**each, "content": as_content(each["content"])} for each in value]


def as_content(value: Any) -> str | list[Part]:
    if not is_parts(value):
        return content_from(marked_text(value))
    return [part for each in value for part in _as_chat_parts(each)]


def _as_chat_parts(part: Part) -> list[Part]:
    is_in_form = part["type"] in _CHAT_PARTS and part["type"] in part
    return [part] if is_in_form else as_parts(content_from(marked_text([part])))


def marked_text(value: Any) -> str:
    if is_parts(value):
        return "\n".join(marked_text(each["text"] if _is_only(_TEXT_PARTS, each) else each) for each in value)
    return replace_files(as_text(_with_marked_links(value)), _marked_file)


def _is_only(kinds: tuple[str, ...], part: Mapping[str, Any]) -> bool:
    """A caption, or anything else that a reader should see too, makes it ordinary data."""
    own = _TEXT_KEYS if part.get("type") in _TEXT_PARTS else _IMAGE_KEYS
    return part.get("type") in kinds and not any(part[key] for key in part.keys() - own)


def _marked_file(file: re.Match[str]) -> str:
    url = image_in(file)
    return f"{_MARK}{url}{_MARK}" if url else file[0]


def _with_marked_links(value: Any) -> Any:
    """Each part that is an image becomes its URL. A link is an image only there, never because a text says so."""
    if isinstance(value, str):
        return _MARKED.sub(r"\1", value)
    if isinstance(value, list | tuple):
        return [_with_marked_links(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    if _is_only(_IMAGE_PARTS, value):
        holder = value.get("image_url") or value.get("source") or value
        url = (holder.get("url") or holder.get("data")) if isinstance(holder, Mapping) else holder
        if isinstance(url, str) and re.fullmatch(r"https?://\S+", url):
            return f"{_MARK}{url}{_MARK}"
        if isinstance(url, str) and replace_files(url, _marked_file) != url:
            return url
    return {key: _with_marked_links(item) for key, item in value.items()}


def content_from(marked: str) -> str | list[Part]:
    """Without an image, the text itself."""
    pieces = _MARKED.split(marked)
    if len(pieces) == 1:
        return marked
    return [part for place, each in enumerate(pieces) for part in ([image_part(each)] if place % 2 else as_parts(each))]


def with_each_text(message: Message, change: Callable[[str], str]) -> Message:
    """Its images stay as they are."""
    if isinstance(content := message["content"], str):
        return {**message, "content": change(content)}
    parts = [{**part, "text": change(part["text"])} if part["type"] == "text" else part for part in content]
    return {**message, "content": parts}
