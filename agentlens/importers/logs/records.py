"""A log file as JSON values, without holding a large one in memory."""

import gzip
import json
import re
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Iterator
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from agentlens.core.errors import UsageError
from agentlens.core.text_files import MAX_LOG_BYTES
from agentlens.core.values import count

_DECODER = json.JSONDecoder()
_CONTENT = re.compile(r"\S")


class Skipped:
    """What gave no case, by the reason."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}

    def add(self, reason: str, line: int) -> None:
        self._counts[reason] += 1
        self._first_lines.setdefault(reason, line)

    def lines(self) -> list[str]:
        return [
            f"Left out {count(times, 'record')} {reason} (the first at line {self._first_lines[reason]:,})."
            for reason, times in self._counts.most_common()
        ]


def read_records(path: Path, skipped: Skipped) -> Iterator[tuple[int, Any]]:
    """Each with its line. JSON that is spread over several lines is read whole."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as raw:
            is_utf16 = raw.peek(2)[:2] in (BOM_UTF16_LE, BOM_UTF16_BE)
            yield from _records(path, TextIOWrapper(raw, "utf-16" if is_utf16 else "utf-8-sig"), skipped)
    except UnicodeError:
        raise UsageError(f"{path}: the file is not UTF-8 text; export the log as JSON or JSONL.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{path}: cannot be read ({error}); give a whole, readable file.") from None


def _records(path: Path, file: TextIOWrapper, skipped: Skipped) -> Iterator[tuple[int, Any]]:
    is_first = True
    for number, line in enumerate(iter(partial(file.readline, MAX_LOG_BYTES + 1), ""), 1):
        _refuse_too_large(path, number, line)
        if not line.strip():
            continue
        try:
            value = _DECODER.decode(line.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            if is_first and line.lstrip().startswith(("{", "[")) and line.rstrip().endswith(("{", "[", ",")):
                yield from _documents(path, number, line + file.read(MAX_LOG_BYTES))
                return
            skipped.add("with invalid JSON", number)
        else:
            yield number, value
        is_first = False


def _documents(path: Path, line: int, text: str) -> Iterator[tuple[int, Any]]:
    """One after another, as OpenTelemetry's console exporter prints them."""
    _refuse_too_large(path, line, text)
    start = end = 0
    while found := _CONTENT.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            line += text.count("\n", start, getattr(error, "pos", start))
            cause = getattr(error, "msg", "nested too deeply, or a number is too long")
            raise UsageError(f"{path}:{line}: invalid JSON ({cause}); export the log again.") from None
        yield line, value


def _refuse_too_large(path: Path, line: int, text: str) -> None:
    if len(text) > MAX_LOG_BYTES:
        limit = f"one JSON value is larger than {MAX_LOG_BYTES >> 20} MiB"
        raise UsageError(f"{path}:{line}: {limit}; export the log as JSONL, with one record to a line.")
