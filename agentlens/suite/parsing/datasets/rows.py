"""Datasets with one case to a row: openai/evals, Inspect, DeepEval, Ragas, LangSmith, and any that has a `map`."""

import ast
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

from msgspec import UNSET

from agentlens.core.values import as_text, meaning
from agentlens.evaluators.json_data import parse_path, pick
from agentlens.suite.parsing.datasets.entries import (
    CheckEntry,
    DatasetEntry,
    Misshapen,
    Row,
    is_blank,
    list_in,
    mapping_in,
    mappings_in,
    report_unchecked,
    tool_check,
)
from agentlens.suite.parsing.documents import Entry
from agentlens.suite.parsing.formats import CASE_KEYS, CaseEntry, CaseFile
from agentlens.suite.parsing.problems import Place, quoted, suggestion
from agentlens.worker.plain import plain

# What each key of another tool stands for. Those that are no keys of a case are taken up by `_to_entry`.
_ROLES = {
    **dict.fromkeys(("inputs", "user_input", "question"), "input"),
    **dict.fromkeys(("expected_output", "expectedOutput", "reference", "ground_truth"), "expected"),
    **dict.fromkeys(("outputs", "reference_outputs"), "expected"),
    **dict.fromkeys(("ideal", "target", "ground_truths"), "expected_any"),
    **dict.fromkeys(("expected_tools", "expectedTools"), "tools"),
    **dict.fromkeys(("expected_outcome", "expectedOutcome"), "outcome"),
    **dict.fromkeys(("additional_metadata", "additionalMetadata"), "metadata"),
    "reference_tool_calls": "ordered_tools",
    "reference_contexts": "documents",
    "reference_context_ids": "document_ids",
    "reference_topics": "topics",
    **{key: key for key in ("choices", "rubrics", "scenario")},
}
INPUT_KEYS = frozenset({"input", "scenario", *(key for key, role in _ROLES.items() if role == "input")})
_ANSWERS = ("expected", "expected_any", "outcome")
# Left by an earlier run or by an export. As metadata, they would change every case with each new export.
_RECORDS = {"actual_output", "retrieval_context", "tools_called", "token_cost", "input_token_count"}
_RECORDS |= {"output_token_count", "actualOutput", "retrievalContext", "toolsCalled", "multi_responses"}
_RECORDS |= {"retrieved_contexts", "retrieved_context_ids", "created_at", "modified_at", "dataset_id", "source_run_id"}
_RECORDS_BESIDE = {"user_input": {"response"}, "ground_truth": {"answer", "contexts"}}
_RECORDS_BESIDE["ground_truths"] = _RECORDS_BESIDE["ground_truth"]
_NOTES = {"name", "comments", "source_file", "sourceFile", "persona_name", "query_style", "query_length", "split"}
_NOTES |= {"synthesizer_name", "user_description", "persona"}
_SETS_THE_SCENE = {"sandbox", "setup", "attachments", "attachment_urls", "imagesMapping"}
_EXPECTS = re.compile(r"expect|referen|ground_?truth|gold|ideal|rubric|assert|criteri", re.IGNORECASE)
_OTHER_TOOLS_KEYS = frozenset({*_ROLES, *_RECORDS})
# Close enough for `expcted` and `tag`, but not for `expected_actions`.
_TYPO_SIMILARITY = 0.75


def is_foreign(keys: Collection[str]) -> bool:
    return not _OTHER_TOOLS_KEYS.isdisjoint(keys)


@lru_cache(maxsize=1024)
def near_case_key(key: str) -> str | None:
    return next(iter(get_close_matches(key, CASE_KEYS - {"images", "history"}, n=1, cutoff=_TYPO_SIMILARITY)), None)


def read_rows(rows: Iterable[Entry], source: CaseFile, named_at: Place) -> Iterator[Entry]:
    """A row that has only keys of a case, and unknown ones, is left to the strict reading of a case."""
    reader, has_advised = _RowReader(source), False
    for row, place in rows:
        if not isinstance(row, dict) or not (source.map or source.ignore or is_foreign(row)):
            yield row, place
            if not has_advised and isinstance(row, dict) and "id" not in row and not row.keys() <= CASE_KEYS:
                example = f"{{file: {source.file}, map: {{input: KEY, expected: KEY}}}}"
                place.report(f"to read the file with the keys that it has, write `{example}`.")
                has_advised = True
            continue
        try:
            yield reader.read(row, place), place
        except Misshapen as error:
            place.report(f"{error}.")
    reader.report_unread(named_at)


class _RowReader:
    def __init__(self, source: CaseFile) -> None:
        self._map, self._ignored = source.map.given() if source.map else {}, set(source.ignore)
        self._never_found = dict.fromkeys(path for each in self._map.values() for path in paths_in(each))
        self._mapped_keys = {*self._never_found, *map(_first_key, self._never_found)}
        self._keys_seen: set[str] = set()
        self._unread: dict[str, Place] = {}
        self._has_answers = False

    def read(self, row: Row, place: Place) -> DatasetEntry:
        self._keys_seen.update(row)
        parts = {role: it for role, paths in self._map.items() if (it := self._picked(row, paths)) is not UNSET}
        records = _RECORDS.union(*(keys for key, keys in _RECORDS_BESIDE.items() if key in row))
        notes, unread = {}, {}
        for key, value in row.items():
            role = key if key in CASE_KEYS else _ROLES.get(key)
            if key in self._mapped_keys or key in records:
                continue
            if key in self._ignored or key in _NOTES:
                notes[key] = value
            elif role is None or self._is_taken(role, key, row):
                unread[key] = value
            elif role not in parts or is_blank(parts[role]):
                parts[role] = value
            elif not is_blank(value):
                unread[key] = value
        self._has_answers |= any(not is_blank(parts.get(role)) for role in _ANSWERS)
        for key, value in unread.items():
            if not is_blank(value):
                self._unread.setdefault(key, place)
        if "input" in self._map and "input" not in parts:
            raise Misshapen("the row lacks what `map` names as its `input`; fill it in, or remove the row")
        notes = {key: value for key, value in (notes | unread).items() if not is_blank(value)}
        if "user_input" in row and _is_ragas_dialogue(dialogue := as_data(parts.get("input"))):
            _set_script(parts, dialogue)
        for role in self._map.keys() & parts.keys() & {"history", "turns", "expected_any"}:
            parts[role] = as_data(parts[role])
        return _to_entry(parts, notes)

    def _is_taken(self, role: str, key: str, row: Row) -> bool:
        """By the map, or by a column that is more plainly meant for it."""
        if role in ("expected", "expected_any"):
            return "expected" in self._map or "expected_any" in self._map
        if role == "scenario":
            return "input" in self._map or len(INPUT_KEYS.intersection(row)) > 1
        return role in self._map or (key != role and role == "input" and "input" in row)

    def _picked(self, row: Row, paths: Any) -> Any:
        if not isinstance(paths, str):
            named = paths if isinstance(paths, dict) else dict(zip(paths, paths, strict=True))
            found = {name: it for name, path in named.items() if (it := self._picked(row, path)) is not UNSET}
            return found or UNSET
        value = row.get(paths, UNSET)
        if value is UNSET and (key := _first_key(paths)) in row:
            value = pick({key: as_data(row[key])}, paths)
        if value is not UNSET:
            self._never_found.pop(paths, None)
        return value

    def report_unread(self, named_at: Place) -> None:
        """After the last row, when it is known whether the file has answers at all."""
        for path in self._never_found if self._keys_seen else ():
            named_at.at("map").report(f"no row has {quoted(path)}{suggestion(path, sorted(self._keys_seen))}")
        for key, place in self._unread.items():
            self._report_if_unsafe(key, place)

    def _report_if_unsafe(self, key: str, place: Place) -> None:
        stands_for = _ROLES.get(key) or CaseEntry.other_names.get(key.casefold())
        is_mapped = "expected" in self._map or "expected_any" in self._map
        if not self._has_answers:
            remedy = f"if it does, write `{{file: {place.file.name}, map: {{expected: {key}}}}}`"
            report_unchecked(f"nothing reads {quoted(key)}, which may hold the answers; {remedy}", key, place)
        elif key in _SETS_THE_SCENE:
            report_unchecked(f"{quoted(key)} cannot be given to the agent", key, place)
        elif _EXPECTS.search(key) or stands_for == "evaluators" or (not is_mapped and stands_for):
            report_unchecked(f"nothing reads {quoted(key)}; name it in a `map`", key, place)
        elif key not in CASE_KEYS and not self._map and (near := near_case_key(key)):
            report_unchecked(f"unknown key {quoted(key)}. Did you mean `{near}`? If so, rename it", key, place)


def paths_in(mapped: Any) -> list[str]:
    return [mapped] if isinstance(mapped, str) else list(mapped.values() if isinstance(mapped, dict) else mapped)


def _first_key(path: str) -> str:
    try:
        return str(parse_path(path)[0])
    except ValueError:  # A column's name may be any text.
        return path


def as_data(value: Any) -> Any:
    """A table's cell holds a list or a mapping as JSON, or as Python prints it."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return plain(parse(value.strip()))
    return value


def _to_entry(parts: dict[str, Any], notes: dict[str, Any]) -> DatasetEntry:
    is_given = {role for role, value in parts.items() if meaning(value) is not None and value != ""}
    parts = {role: value for role, value in parts.items() if role in is_given or role == "input"}
    if {"expected", "expected_any"} <= is_given:
        raise Misshapen("two keys hold the answer; choose one with `map: {expected: KEY}`, and `ignore` the other")
    if not isinstance(parts.get("expected_any", []), list):
        parts["expected"] = parts.pop("expected_any")
    elif parts.get("expected_any") == []:
        del parts["expected_any"]
    if metadata := {**notes, **mapping_in(as_data(parts.pop("metadata", None)), "metadata")}:
        parts["metadata"] = metadata
    if isinstance(parts.get("tags"), str):
        parts["tags"] = split_names(parts["tags"])
    if "scenario" in parts:
        _set_scenario(parts, notes)
    implied = list(_implied_checks(parts))
    return DatasetEntry({key: value for key, value in parts.items() if key in CASE_KEYS}, implied)


def split_names(cell: str) -> list[str]:
    return [name.strip() for name in re.split(r"[,;|\n]", cell) if name.strip()]


def _set_scenario(parts: dict[str, Any], notes: Row) -> None:
    """DeepEval's conversations: a model plays the user, after the turns that are written out."""
    turns = mappings_in(as_data(parts.pop("turns", None)), "turns")
    messages = [{"role": turn.get("role"), "content": turn.get("content")} for turn in turns]
    while messages and messages[-1]["role"] != "user":
        messages.pop()
    parts["input"] = messages or "Hello."
    about = (parts["scenario"], notes.get("user_description") or notes.get("persona"))
    parts["user"] = {"goal": "\n".join(as_text(each) for each in about if each)}


def _is_ragas_dialogue(given: Any) -> bool:
    kinds = [isinstance(each, dict) and each.get("type") for each in given] if isinstance(given, list) else []
    return "human" in kinds and all(kind in ("human", "ai", "tool") for kind in kinds)


def _set_script(parts: dict[str, Any], dialogue: list[Row]) -> None:
    """Ragas keeps a whole conversation, and its reference is the goal that this should reach."""
    parts["input"], *parts["turns"] = (each.get("content") for each in dialogue if each["type"] == "human")
    if "expected" in parts:
        parts["outcome"] = parts.pop("expected")


def _implied_checks(parts: dict[str, Any]) -> Iterator[CheckEntry]:
    if not is_blank(parts.get("choices")):
        yield from _ask_for_a_choice(parts)
    if "tools" in parts:
        tools = as_data(parts["tools"])
        yield tool_check(split_names(tools) if isinstance(tools, str) else tools, "expected_tools", "any_order")
    if "ordered_tools" in parts:
        yield tool_check(as_data(parts["ordered_tools"]), "reference_tool_calls", "ordered")
    for role, by in (("documents", "text"), ("document_ids", "id")):
        if not is_blank(documents := as_data(parts.get(role))):
            yield {"context_recall": {"documents": documents, "by": by}, "name": role}
    if "outcome" in parts:
        criteria = f"The conversation reaches this outcome: {as_text(parts['outcome'])}"
        yield {"judge": {"criteria": criteria, "tools": True}, "name": "outcome"}
    if topics := list_in(as_data(parts.get("topics")), "reference_topics"):
        yield {"judge": f"The assistant answers only on these topics: {as_text(topics)}", "name": "topics"}
    if rubrics := mapping_in(as_data(parts.get("rubrics")), "rubrics"):
        levels = "\n".join(f"{name}: {as_text(text)}" for name, text in rubrics.items())
        yield {"rubric": f"Scale the lowest of these levels to 0, and the highest to 1.\n{levels}", "name": "rubrics"}


def _ask_for_a_choice(parts: dict[str, Any]) -> Iterator[CheckEntry]:
    """Adds the choices to the input. The answer becomes a check that the reply ends with the right letters."""
    given = as_data(parts["choices"])
    if isinstance(given, str):  # As Inspect reads a cell.
        given = [each.strip() for each in given.rstrip(", ").split("," if "," in given else None)]
    texts = [as_text(each) for each in list_in(given, "choices")]
    if len(texts) > len(ascii_uppercase) or not isinstance(parts.get("input"), str):
        raise Misshapen("`choices` need an input that is text, and can be at most 26")
    choices = dict(zip(ascii_uppercase, texts, strict=False))
    answers = parts.pop("expected_any", None) or ([parts.pop("expected")] if "expected" in parts else [])
    letters = sorted({_letter_of(as_text(answer), choices) for answer in answers})
    form = "the letters of all the right choices, with commas" if letters[1:] else "the letter of the right choice"
    listed = "\n".join(f"{letter}) {text}" for letter, text in choices.items())
    parts["input"] += f"\n\n{listed}\n\nEnd your reply with a line of `ANSWER:` and {form}."
    if letters:
        right = r"[\s,]*".join(rf"\(?{letter}(?:[).](?: {re.escape(choices[letter])})?)?" for letter in letters)
        yield {"regex": rf"(?:\A|(?i:answer)[\s*]*:)[\s*`]*{right}[\s*`.]*\Z", "name": "choice"}


def _letter_of(answer: str, choices: dict[str, str]) -> str:
    if answer in choices:
        return answer
    # A number could count the choices from 0 or from 1, or be the text of one.
    if not answer.isdigit() and len(letters := [each for each, text in choices.items() if text == answer]) == 1:
        return letters[0]
    raise Misshapen(f"the answer {quoted(answer)} names none of the `choices` for certain; write its letter, such as A")
