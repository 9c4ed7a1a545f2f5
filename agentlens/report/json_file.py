"""The JSON report: the verdict itself."""

from typing import Any

import msgspec

from agentlens.core.errors import UsageError
from agentlens.verdict.model import SCHEMA_VERSION, AnyVerdict, CombinedVerdict, Verdict


class _Outline(msgspec.Struct):
    schema_version: int
    suites: msgspec.Raw = msgspec.Raw()


def render(verdict: AnyVerdict) -> str:
    return msgspec.json.format(msgspec.json.encode(verdict), indent=1).decode() + "\n"


def parse(text: str | bytes, source: str) -> Verdict:
    """One suite's report."""
    if isinstance(verdict := parse_any(text, source), CombinedVerdict):
        raise UsageError(f"{source} is a report on several suites. Give one of its `suites`.")
    return verdict


def parse_any(text: str | bytes, source: str) -> AnyVerdict:
    try:
        outline = msgspec.json.decode(text, type=_Outline)
        if outline.schema_version > SCHEMA_VERSION:
            raise UsageError(f"{source} was written by a newer AgentLens. Upgrade to read it.")
        if outline.suites:
            return msgspec.json.decode(text, type=CombinedVerdict)
        return msgspec.json.decode(text, type=Verdict)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{source} is not a report that --json wrote: {error}.") from None


def schema() -> dict[str, Any]:
    (one, several), definitions = msgspec.json.schema_components([Verdict, CombinedVerdict])
    either = {"if": {"required": ["suites"]}, "then": several, "else": one}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **either, "$defs": definitions}
