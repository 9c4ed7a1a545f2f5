"""The eval sets and test files of Google's Agent Development Kit, in today's format and the earlier one."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from agentlens.core.values import as_text
from agentlens.suite.parsing.datasets.entries import (
    CheckEntry,
    DatasetEntry,
    Misshapen,
    Row,
    expected_call,
    is_blank,
    mapping_in,
    mappings_in,
    report_unchecked,
)
from agentlens.suite.parsing.documents import Entry, entries, read_document
from agentlens.suite.parsing.problems import Place, quoted

_CONFIGURATION = "test_config.json"
_TOOLS, _WORDS, _MEANING = "tool_trajectory_avg_score", "response_match_score", "final_response_match_v2"
_DEFAULT_CRITERIA: Row = {_TOOLS: 1, _WORDS: "0.8"}
_MODES = {"EXACT": "strict", "IN_ORDER": "ordered", "ANY_ORDER": "any_order"}
_MODES |= {str(number): mode for number, mode in enumerate(_MODES.values())}
_RUBRIC_CRITERIA = "rubric_based_"
_CASE_KEYS = {"eval_id", "conversation", "conversation_scenario", "session_input", "creation_timestamp", "rubrics"}
_CASE_KEYS |= {"final_session_state", "name", "data", "initial_session", "description"}


class _Turn(NamedTuple):
    message: Any
    reference: Any
    calls: list[Row]
    rubrics: Any = None


def is_eval_set(document: Any) -> bool:
    if isinstance(document, dict):
        return "eval_cases" in document or "evalCases" in document
    return _is_conversation(document) or (
        isinstance(document, list)
        and any(isinstance(each, dict) and _is_conversation(each.get("data")) for each in document)
    )


def _is_conversation(turns: Any) -> bool:
    """The earlier format's test file."""
    return isinstance(turns, list) and any(
        isinstance(turn, dict) and "query" in turn and "expected_tool_use" in turn for turn in turns
    )


def read_eval_set(document: Any, place: Place, ignored: Collection[str]) -> Iterator[Entry]:
    criteria = _criteria(place, ignored)
    if isinstance(document, dict):
        key = "eval_cases" if "eval_cases" in document else "evalCases"
        cases = entries(document[key], place.at(key))
    else:
        cases = entries({"data": document} if _is_conversation(document) else document, place)
    for case, case_place in cases:
        try:
            yield _entry(_fields(case, "eval_cases"), criteria, ignored, case_place), case_place
        except Misshapen as error:
            case_place.report(f"{error}.")


def _fields(value: Any, what: str) -> Row:
    """ADK reads its keys in camel case too."""
    return {re.sub("(?=[A-Z])", "_", key).lower(): item for key, item in mapping_in(value, what).items()}


def _criteria(place: Place, ignored: Collection[str]) -> dict[str, Row]:
    """From the file that ADK looks for beside the cases."""
    given: Any
    path, given = place.file.with_name(_CONFIGURATION), _DEFAULT_CRITERIA
    if path.is_file() and (document := read_document(path, place.reading)):
        place.reading.files[path] = None
        given = document[0].get("criteria") if isinstance(document[0], dict) else None
        if not isinstance(given, dict):
            document[1].report("the file has no mapping of `criteria`; add one, or remove the file.")
            return {}
    criteria = {}
    for name in (name for name in given if name not in ignored):
        if name not in (_TOOLS, _WORDS, _MEANING) and not name.startswith(_RUBRIC_CRITERIA):
            report_unchecked(f"the criterion {quoted(name)} of {_CONFIGURATION} has no counterpart here", name, place)
        criteria[name] = _fields(given[name], name) if isinstance(given[name], dict) else {"threshold": given[name]}
    return criteria


def _entry(case: Row, criteria: dict[str, Row], ignored: Collection[str], place: Place) -> DatasetEntry:
    metadata = {key: value for key, value in case.items() if key in ignored and not is_blank(value)}
    case = {key: value for key, value in case.items() if key not in ignored}
    for key in (key for key in case if key not in _CASE_KEYS and not is_blank(case[key])):
        report_unchecked(f"nothing here reads {quoted(key)}", key, place)
    for key in ("session_input", "initial_session"):
        if any(_fields(case.get(key), key).get(part) for part in ("state", "events")):
            problem = f"only a `deps` function can give the agent the state in `{key}`, from the case's `metadata`"
            report_unchecked(problem, key, place)
    keys = {"id": case.get("eval_id", case.get("name")), "metadata": metadata, "description": case.get("description")}
    turns = [*map(_turn, mappings_in(case.get("conversation"), "conversation"))]
    turns += map(_earlier_turn, mappings_in(case.get("data"), "data"))
    if scenario := _fields(case.get("conversation_scenario"), "conversation_scenario"):
        about = (scenario.get("conversation_plan"), scenario.get("user_persona"))
        goal = "\n".join(as_text(each) for each in about if each)
        keys |= {"input": scenario.get("starting_prompt"), "user": {"goal": goal}}
    elif turns:
        keys |= {"input": turns[0].message, "turns": [turn.message for turn in turns[1:]]}
    else:
        raise Misshapen("the case has no `conversation`; add one")
    checks = [
        {**check, "name": f"{check['name']}_{number}", "turn": number} if turns[1:] else check
        for number, turn in enumerate(turns, 1)
        for check in _checks_of(turn, criteria)
    ]
    for holder in (case, *criteria.values()):
        checks += _rubric_checks(holder.get("rubrics"))
    if state := case.get("final_session_state"):
        checks.append({"state": {"value": state}})
    return DatasetEntry(keys, checks)


def _turn(invocation: Row) -> _Turn:
    turn = _fields(invocation, "conversation")
    data = _fields(turn.get("intermediate_data"), "intermediate_data")
    events = mappings_in(data.get("invocation_events"), "invocation_events")
    calls = [
        part["function_call"] for each in events for part in _parts(each.get("content")) if "function_call" in part
    ]
    calls = mappings_in(data.get("tool_uses"), "tool_uses") + mappings_in(calls, "function_call")
    asked = _parts(turn.get("user_content"))
    if not asked or not all("text" in part for part in asked):
        raise Misshapen("`user_content` must consist of text; give images in a case of your own")
    return _Turn(_text(asked), _text(_parts(turn.get("final_response"))), calls, turn.get("rubrics"))


def _earlier_turn(turn: Row) -> _Turn:
    if "query" not in turn:
        raise Misshapen("a turn has no `query`; add it")
    return _Turn(turn["query"], turn.get("reference"), mappings_in(turn.get("expected_tool_use"), "expected_tool_use"))


def _parts(content: Any) -> list[Row]:
    parts = (_fields(part, "parts") for part in mappings_in(mapping_in(content, "content").get("parts"), "parts"))
    return [{key: value for key, value in part.items() if value is not None} for part in parts]


def _text(parts: list[Row]) -> str:
    return "\n".join(as_text(part["text"]) for part in parts if "text" in part and not part.get("thought"))


def _checks_of(turn: _Turn, criteria: dict[str, Row]) -> Iterator[CheckEntry]:
    if (settings := criteria.get(_TOOLS)) is not None:
        kind = as_text(settings.get("match_type", "EXACT"))
        if (mode := _MODES.get(re.sub("[- ]", "_", kind.upper()))) is None:
            raise Misshapen(f"{_CONFIGURATION} has the unknown `match_type` {quoted(kind)}")
        calls = [{"arguments": {}, **expected_call(call)} for call in turn.calls]
        tools = [call["name"] for call in calls] if settings.get("ignore_args") else calls
        if tools or mode == "strict":
            options: dict[str, Any] = {"tools": tools, "mode": mode, "exact_arguments": bool(calls) and tools is calls}
            yield {"tool_sequence": options, "name": "tools"}
    if _WORDS in criteria and turn.reference:
        options = {"value": turn.reference, "variant": "rouge1", "threshold": criteria[_WORDS].get("threshold")}
        yield {"rouge": options, "name": "response"}
    if _MEANING in criteria and turn.reference:
        yield {"judge": f"The output agrees with this reference answer:\n{as_text(turn.reference)}", "name": "meaning"}
    yield from _rubric_checks(turn.rubrics)


def _rubric_checks(rubrics: Any) -> Iterator[CheckEntry]:
    for rubric in (_fields(each, "rubrics") for each in mappings_in(rubrics, "rubrics")):
        criteria = _fields(rubric.get("rubric_content"), "rubric_content").get("text_property")
        yield {"judge": {"criteria": criteria, "tools": True}, "name": rubric.get("rubric_id") or "rubric"}
