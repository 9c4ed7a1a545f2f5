"""The JSON report: the verdict itself."""

from typing import Any

import msgspec

from agentlens.core.errors import UsageError
from agentlens.verdict.model import SCHEMA_VERSION, Verdict


class _Versioned(msgspec.Struct):
    schema_version: int


def render(verdict: Verdict) -> str:
    return msgspec.json.format(msgspec.json.encode(verdict), indent=1).decode() + "\n"


def parse(text: str | bytes, source: str) -> Verdict:
    try:
        if msgspec.json.decode(text, type=_Versioned).schema_version > SCHEMA_VERSION:
            raise UsageError(f"{source} was written by a newer AgentLens. Upgrade to read it.")
        return msgspec.json.decode(text, type=Verdict)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{source} is not a report that --json wrote: {error}.") from None


def schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Verdict)}
