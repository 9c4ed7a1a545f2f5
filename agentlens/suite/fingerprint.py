"""Short digests that change when, and only when, what a case demands changes.

They are stored, and compared between checkouts and between releases. So an option at its default is left out (a
release may add options), and a file counts by its content (each side has it at another path).
"""

from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec import NODEFAULT, UNSET, Struct

from agentlens.core.values import WrittenFloat, WrittenWord
from agentlens.suite.model import Case


def case_fingerprints(cases: Sequence[Case]) -> dict[str, str]:
    encoded: dict[int, msgspec.Raw] = {}  # Most cases share their checks.
    return {case.id: case_fingerprint(case, encoded) for case in cases}


def case_fingerprint(case: Case, encoded: dict[int, msgspec.Raw] | None = None) -> str:
    encoded = {} if encoded is None else encoded
    for check in case.checks:
        if id(check) not in encoded:
            encoded[id(check)] = msgspec.Raw(_SORTED.encode(_set_options(check)))
    demands = {
        "input": case.input,
        "checks": {check.name: encoded[id(check)] for check in case.checks},
        "expected_failure": case.expected_failure,
        "metadata": case.metadata,
    }
    if situation := situation_fingerprint(case):
        demands["situation"] = situation
    if case.min_score is not None:
        demands["min_score"] = case.min_score
    if case.expected is not UNSET:
        demands["expected"] = case.expected
    return fingerprint(demands)


def situation_fingerprint(case: Case) -> str | None:
    seed = [case.metadata] if case.metadata and any(check.evaluator.reads_state for check in case.checks) else []
    if not (case.files or case.mocks or case.turns or case.user or case.faults):
        return fingerprint(seed) if seed else None
    mocks = {tool: _set_options(each) for tool, each in case.mocks.items()}
    return fingerprint([case.files, mocks, case.turns, _set_options(case.user), _set_options(case.faults), *seed])


def fingerprint(data: object) -> str:
    return _digest(_SORTED.encode(data))


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:16]


def _set_options(value: Any) -> Any:
    if isinstance(value, Struct):
        options = {
            name: _set_options(option)
            for name, default in _defaults(type(value))
            if (option := getattr(value, name)) != default or type(option) is not type(default)
        }
        return [type(value).__name__, options]
    if isinstance(value, tuple | list):
        return [_set_options(item) for item in value]
    return value


@cache
def _defaults(cls: type[Struct]) -> list[tuple[str, Any]]:
    return [
        (field.name, field.default if field.default_factory is NODEFAULT else field.default_factory())
        for field in msgspec.structs.fields(cls)
    ]


@cache
def _file_digest(path: Path, modified_ns: int, size: int) -> str:
    # Git may check the same file out with either line ending.
    return _digest(path.read_bytes().replace(b"\r\n", b"\n"))


def _encode_other(value: Any) -> Any:
    if isinstance(value, WrittenFloat):
        return msgspec.Raw(value.text.encode())
    if isinstance(value, WrittenWord):
        return value.text  # As in the fingerprints that are stored.
    if isinstance(value, Path):
        status = value.stat()
        return _file_digest(value, status.st_mtime_ns, status.st_size)
    raise NotImplementedError(type(value))


def _encode_spelling(value: Any) -> Any:
    return msgspec.Raw(value.text.encode()) if isinstance(value, WrittenWord) else _encode_other(value)


_SORTED = msgspec.json.Encoder(enc_hook=_encode_other, order="sorted")
encode_as_written = msgspec.json.Encoder(enc_hook=_encode_spelling).encode
