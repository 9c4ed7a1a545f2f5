"""Any Python value as JSON data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from enum import Enum
from typing import Any

MAX_DEPTH = 100
# A small value can hold one list in many places, and each place needs a copy.
MAX_REPEATED = 2_000_000


def plain(value: Any) -> Any:
    """A copy, so that later changes to `value` do not rewrite the trace."""
    return _Copier().copy(value, ())


class _Copier:
    def __init__(self) -> None:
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
        if isinstance(value, (list, tuple)):
            return [self.copy(item, enclosing) for item in value]
        if isinstance(value, (set, frozenset)):
            return sorted((self.copy(item, enclosing) for item in value), key=str)
        if isinstance(value, (bytes, bytearray)):
            return value.decode(errors="replace")
        if hasattr(type(value), "__dataclass_fields__"):
            return {name: self.copy(getattr(value, name, None), enclosing) for name in value.__dataclass_fields__}
        for converter in ("model_dump", "tolist"):  # pydantic models; numpy values
            if hasattr(type(value), converter):
                return self.copy(getattr(value, converter)(), enclosing)
        return str(value)

    def _count(self, value: Any) -> None:
        if id(value) in self._seen:
            self._repeated += len(value) if isinstance(value, (dict, list, tuple, set, frozenset)) else 1
            if self._repeated > MAX_REPEATED:
                raise ValueError(f"the value repeats its own parts beyond the limit of {MAX_REPEATED:,} entries")
        self._seen[id(value)] = value
