"""Images and other files that stand in a text as Base64."""

import base64
import re
from collections.abc import Callable

# Each format's first bytes, as Base64 spells them.
_IMAGE_STARTS = {"png": "iVBORw0KGg", "jpeg": "[/_]9j[/_]", "gif": "R0lGOD[dl]h", "webp": r"UklGR[\w+/-]{6}XRUJQ"}
_IMAGE_START = re.compile("|".join(f"(?P<{kind}>{start})" for kind, start in _IMAGE_STARTS.items()))
_DIGIT = "[A-Za-z0-9+/_-]"
# An image is also known without its `data:`, which covers every provider's own shape.
_FILE = re.compile(
    rf"(?P<header>data:[\w.+/-]{{0,100}}(?:;[\w.+=-]{{1,100}}){{0,5}};base64,)(?P<data>{_DIGIT}++=*)"
    rf"|(?<!{_DIGIT})(?=(?:{'|'.join(_IMAGE_STARTS.values())}){_DIGIT}{{24}})(?P<bare>{_DIGIT}++=*)"
)
_LONG_RUN = re.compile(rf"(?<!{_DIGIT}){_DIGIT}{{2000,}}+=*")
_SIGNS = (";base64,", "iVBORw0KGg", "/9j/", "_9j_", "R0lGOD", "UklGR")
_FROM_URL_SAFE = str.maketrans("-_", "+/")


def image_url(content: bytes) -> str | None:
    """A `data:` URL, or None unless it is an image of a kind that models take."""
    return _image_url(base64.b64encode(content).decode())


def _image_url(data: str) -> str | None:
    start = _IMAGE_START.match(data)
    return start and f"data:image/{start.lastgroup};base64,{data.translate(_FROM_URL_SAFE)}"


def image_in(file: re.Match[str]) -> str | None:
    """As `image_url`, for a file that `replace_files` found."""
    is_declared = (file["header"] or "").startswith(tuple(f"data:image/{kind};" for kind in _IMAGE_STARTS))
    return _image_url(file["data"] or file["bare"]) or (file[0] if is_declared else None)


def _may_hold_files(text: str) -> bool:
    return any(map(text.__contains__, _SIGNS))


def replace_files(text: str, replacement: Callable[[re.Match[str]], str]) -> str:
    return _FILE.sub(replacement, text) if _may_hold_files(text) else text


def with_notes_for_files(text: str) -> str:
    """For a judge, which should know that something is there, but can make nothing of its Base64."""

    def note(data: str) -> str:
        return f"[{len(data):,} characters of Base64, left out]"

    def note_if_encoded(run: re.Match[str]) -> str:
        return note(run[0]) if all(re.search(kind, run[0]) for kind in ("[a-z]", "[A-Z]", "[0-9]")) else run[0]

    text = replace_files(text, lambda file: (file["header"] or "") + note(file["data"] or file["bare"]))
    return _LONG_RUN.sub(note_if_encoded, text)


def is_other_file(value: object) -> bool:
    """A `data:` URL that is no image which models take."""
    file = _FILE.fullmatch(value) if isinstance(value, str) else None
    return bool(file and not image_in(file))


def without_files(text: str) -> str:
    """With `…` for each file's Base64, which tells a reader nothing, and in which any short word turns up by chance."""
    return _FILE.sub(r"\g<header>…", text) if _may_hold_files(text) else text
