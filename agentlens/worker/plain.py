"""Any Python value as JSON data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from enum import Enum
from typing import Any

MAX_DEPTH = 100


def plain(value: Any, enclosing: tuple[int, ...] = ()) -> Any:
    """A copy, so that later changes to `value` do not rewrite the trace."""
    if isinstance(value, Enum):
        return plain(value.value, enclosing)
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if id(value) in enclosing or len(enclosing) >= MAX_DEPTH:
        return "…"
    enclosing += (id(value),)
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item, enclosing) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item, enclosing) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted((plain(item, enclosing) for item in value), key=str)
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if hasattr(type(value), "__dataclass_fields__"):
        return {name: plain(getattr(value, name, None), enclosing) for name in value.__dataclass_fields__}
    for converter in ("model_dump", "tolist"):  # pydantic models; numpy values
        if hasattr(type(value), converter):
            return plain(getattr(value, converter)(), enclosing)
    return str(value)
