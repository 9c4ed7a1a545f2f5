"""Any Python value as JSON data."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Mapping
from enum import Enum
from types import SimpleNamespace
from typing import Any

MAX_DEPTH = 100
# A small value can hold one list in many places, and each place needs a copy.
MAX_REPEATED = 2_000_000
_REPR = re.compile(r"<[\w.]+( object)?( [^<>]*)? at 0x[0-9a-f]+>|<(generator|coroutine|function) .*>")
_IMAGE_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}


class UnreadableOutput(TypeError):
    def __init__(self, shown: str) -> None:
        super().__init__(
            f"the output holds {shown[:200]}, which is an object's `repr` and not what the agent said; "
            "return only the reply, as text or data, and not a framework's whole result"
        )


def plain_output(value: Any) -> Any:
    """Refuses what a check could not read, since one that forbids a word would pass on it."""
    output = value if type(value) is str else _Copier(is_output=True).copy(value, ())
    if isinstance(output, str) and output.startswith("<") and len(output) < 300 and _REPR.fullmatch(output):
        raise UnreadableOutput(output)
    return output


def plain(value: Any) -> Any:
    """A copy, so that later changes to `value` do not rewrite the trace."""
    return _Copier().copy(value, ())


class _Copier:
    def __init__(self, is_output: bool = False) -> None:
        self._is_output = is_output
        self._seen: dict[int, Any] = {}  # Holds each value too, so that its id is not reused.
        self._repeated = 0

    def copy(self, value: Any, enclosing: tuple[int, ...]) -> Any:
        if isinstance(value, Enum):
            return self.copy(value.value, enclosing)
        if value is None or isinstance(value, (str, int)):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else str(value)
        if id(value) in enclosing or len(enclosing) >= MAX_DEPTH:
            return "…"
        self._count(value)
        enclosing += (id(value),)
        if isinstance(value, Mapping):
            return {str(self.copy(key, ())): self.copy(item, enclosing) for key, item in value.items()}
        if isinstance(value, (list, tuple, deque)):
            return [self.copy(item, enclosing) for item in value]
        if isinstance(value, (set, frozenset)):
            return sorted((self.copy(item, enclosing) for item in value), key=str)
        if isinstance(value, (bytes, bytearray)):
            return _image(value) or value.decode(errors="replace")
        if (data := _as_data(value)) is not value:
            return self.copy(data, enclosing)
        text = str(value)
        is_repr = not _has_text(value) and (len(enclosing) == 1 or text.startswith("<"))
        if self._is_output and is_repr and not isinstance(value, (complex, range)):
            raise UnreadableOutput(text)
        return text

    def _count(self, value: Any) -> None:
        if id(value) in self._seen:
            self._repeated += len(value) if isinstance(value, (dict, list, tuple, set, frozenset)) else 1
            if self._repeated > MAX_REPEATED:
                raise ValueError(f"the value repeats its own parts beyond the limit of {MAX_REPEATED:,} entries")
        self._seen[id(value)] = value


def _as_data(value: Any) -> Any:
    """`value` itself, if it has no form as data."""
    kind = type(value)
    if hasattr(kind, "getbands"):
        return _png(value.to_raw() if hasattr(kind, "to_raw") else value)  # Pillow's image, or smolagents' around one
    if kind.__name__ in ("BinaryContent", "BinaryImage", "Blob") and (image := _image(value.data or b"")):
        return image
    if isinstance(value, SimpleNamespace):
        return vars(value)
    attributes = [each.name for each in getattr(kind, "__attrs_attrs__", ())]
    names = getattr(kind, "__dataclass_fields__", None) or getattr(kind, "__struct_fields__", None) or attributes
    if names or hasattr(kind, "__dataclass_fields__"):
        return {name: getattr(value, name, None) for name in names}
    if hasattr(kind, "model_dump"):
        try:
            return value.model_dump(mode="json", warnings=False)
        except (TypeError, ValueError):  # A field has no JSON form, or the method is not pydantic's own.
            return value.model_dump()
    return value.tolist() if hasattr(kind, "tolist") else value


def _png(image: Any) -> bytes:
    import io

    image.convert("RGBA").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _image(data: bytes | bytearray) -> str | None:
    """As a data URL, which judges are shown as an image."""
    is_webp = data[:4] == b"RIFF" and data[8:12] == b"WEBP"
    kind = "webp" if is_webp else next((it for start, it in _IMAGE_SIGNATURES.items() if data.startswith(start)), None)
    if kind is None:
        return None
    import base64

    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _has_text(value: Any) -> bool:
    return any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
