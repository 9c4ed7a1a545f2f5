"""What the readers of the formats share."""

from collections.abc import Iterable, Mapping
from typing import Any

from agentlens.core.values import meaning
from agentlens.evaluators.base import Check
from agentlens.suite.parsing.problems import Place, quoted

Row = Mapping[str, Any]
CheckEntry = dict[str, Any]


class DatasetEntry(dict[str, Any]):
    """A case entry, with the checks that its row asks for besides the answer."""

    def __init__(self, keys: Row, implied: Iterable[CheckEntry | Check] = ()) -> None:
        super().__init__(keys)
        self.implied = list(implied)


class Misshapen(ValueError):
    """A part of a row does not have the form that its format gives it."""


def is_blank(value: Any) -> bool:
    return meaning(value) is None or value in ("", [], {})


def mapping_in(value: Any, what: str) -> Row:
    if not isinstance(value, dict) and not is_blank(value):
        raise Misshapen(f"{quoted(what)} must be a mapping")
    return value or {}


def list_in(value: Any, what: str) -> list[Any]:
    if not isinstance(value, list) and not is_blank(value):
        raise Misshapen(f"{quoted(what)} must be a list")
    return value or []


def mappings_in(value: Any, what: str) -> list[Row]:
    if not all(isinstance(each, dict) for each in list_in(value, what)):
        raise Misshapen(f"{quoted(what)} must be a list of mappings")
    return list_in(value, what)


def expected_call(call: Any) -> Any:
    """As `tool_sequence` takes it. Each format has its own words for the name and the arguments."""
    if not isinstance(call, dict):
        return call
    arguments = ("arguments", "args", "kwargs", "input_parameters", "inputParameters", "tool_input")
    notes = {"name", "tool_name", "id", "type", "description", "reasoning", "output", "mock_tool_output"}
    for key in sorted(call.keys() - {*arguments, *notes}):
        if not is_blank(call[key]):
            raise Misshapen(f"an expected tool call has {quoted(key)}, which nothing would check")
    given = next((call[key] for key in arguments if meaning(call.get(key)) is not None), None)
    return {"name": call.get("name", call.get("tool_name")), **({} if given is None else {"arguments": given})}


def tool_check(calls: Any, what: str, mode: str, **options: Any) -> CheckEntry:
    """An empty list asks that no tool be called."""
    tools = [expected_call(call) for call in list_in(calls, what)]
    return {"tool_sequence": {"tools": tools, "mode": mode if tools else "strict", **options}, "name": what}


def report_unchecked(what: str, key: str, place: Place) -> None:
    place.report(f"{what}; to run the cases without it, write `{{file: {place.file.name}, ignore: [{key}]}}`.")
