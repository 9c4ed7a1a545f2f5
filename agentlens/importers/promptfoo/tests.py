"""A configuration's tests, with their defaults, one for each combination of variables."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentlens.importers.promptfoo.adapter.scripts import ScriptError, call_javascript, script_in
from agentlens.importers.promptfoo.assertions import KNOWN_TYPES, split_list
from agentlens.importers.promptfoo.project import (
    DATA_SUFFIXES,
    FILE,
    Project,
    Refused,
    expand,
    is_file,
    plain,
    read_keys,
    reporting,
)
from agentlens.importers.promptfoo.providers import Provider, read_providers
from agentlens.suite.parsing.documents import Entry, entries, lines_of, read_json_lines
from agentlens.suite.parsing.problems import Place, quoted
from agentlens.suite.parsing.tables import allow_long_cells

_KEYS = {
    **dict.fromkeys(("metadata", "options"), dict),
    **dict.fromkeys(("assert", "prompts", "providers"), list),
    "description": str | int | float,
    "vars": dict | str | list,
    "threshold": int | float,
    "provider": str | dict,
    "providerOutput": object,
}
_OPTIONS = {
    **dict.fromkeys(("prefix", "suffix", "transform", "postprocess", "transformVars"), str),
    **dict.fromkeys(("disableVarExpansion", "disableDefaultAsserts"), bool),
    "provider": str | dict,
}
_ASSERTION = re.compile(r"(?P<type>[a-z][a-z0-9-]*)(?:\((?P<threshold>[\d.]+)\))?(?::(?P<value>.*))?", re.DOTALL)
_ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_THRESHOLDS = {"similar": 0.8, **dict.fromkeys(("levenshtein", "cost", "latency", "rouge-n"), 0.75)}
# Other assertions of promptfoo, which must be refused rather than read as text to equal.
_OTHER_TYPES = re.compile(
    r"(is|contains)-(xml|sql|html)|is-valid-.*|model-graded-.*|context-.*|(answer|conversation)-relevance|trace-.*"
    r"|g-eval|bleu|gleu|meteor|rouge-[ls]|perplexity(-score)?|classifier|moderation|webhook|ruby|guardrails"
    r"|select-best|max-score|search-rubric|skill-used"
)


@dataclass(frozen=True)
class Test:
    place: Place
    variables: dict[str, Any]
    settings: dict[str, Any]
    """What the adapter needs to know besides the variables."""
    default_assertions: list[Entry]
    assertions: list[Entry]
    description: str
    threshold: float | None
    metadata: dict[str, Any]
    judge: Entry | None
    provider: Provider | None
    prompts: list[str] | None
    providers: list[str] | None

    @property
    def input(self) -> dict[str, Any]:
        return self.variables | self.settings


def read_tests(config: dict[str, Any], place: Place, project: Project) -> list[Test]:
    default: dict[str, Any] = _read({}, place, project)
    with reporting(place.at("defaultTest")):
        entry: Entry = config.get("defaultTest", {}), place.at("defaultTest")
        default = _read(*(project.document(project.find(entry[0])[0]) if is_file(entry[0]) else entry), project)
    if "providerOutput" in default:
        place.at("defaultTest").report("a default `providerOutput` cannot be carried over; set it in each test.")
    tests: list[Test] = []
    for test, at in _written(config.get("tests") or [{}], place.at("tests"), project):
        with reporting(at):
            tests += _expanded(_read(test, at, project), default, at, project)
    return tests


def _written(value: Any, place: Place, project: Project) -> list[Entry]:
    found: list[Entry] = []
    for entry, at in entries(value, place):
        with reporting(at):
            if isinstance(entry, dict) and "path" in entry:
                keys = read_keys(entry, {"path": str, "config": dict}, at)
                found += _in_files(keys.get("path", ""), [keys["config"]] if "config" in keys else [], at, project)
            else:
                found += _in_files(entry, [], at, project) if isinstance(entry, str) else [(entry, at)]
    return found


def _in_files(written: str, arguments: list[Any], place: Place, project: Project) -> Iterator[Entry]:
    reference = FILE + written.removeprefix(FILE)
    if "://" in reference.removeprefix(FILE):
        raise Refused(f"tests from {quoted(written)} cannot be carried over; save them as a CSV file")
    if script_in(reference):
        yield from entries(project.run(reference, "generate_tests", *arguments), place)
        return
    for path in project.find(reference):
        if path.suffix in DATA_SUFFIXES:
            yield from _written(*project.document(path), project)
        elif path.suffix == ".jsonl":
            yield from ((plain(test), at) for test, at in read_json_lines(path, project.reading))
        elif path.suffix == ".csv":
            yield from read_table(path, project)
        else:
            raise Refused(f"tests in {quoted(path.name)} cannot be carried over; save them as CSV, YAML or JSON")


def _read(test: Any, place: Place, project: Project) -> dict[str, Any]:
    """Every part that is read later keeps its place, since it may come from the default test."""
    keys = read_keys(test, _KEYS, place)
    options = read_keys(keys.get("options", {}), _OPTIONS, place.at("options"))
    if "postprocess" in options:
        options.setdefault("transform", options.pop("postprocess"))
    if "provider" in options:
        options["provider"] = options["provider"], place.at("options").at("provider")
    if "provider" in keys:
        keys["provider"] = next(iter(read_providers(keys["provider"], place.at("provider"), project)), None)
    variables: dict[str, Any] = {}
    for source, _ in entries(keys.get("vars"), place):
        paths = project.find(source, place.file.parent) if isinstance(source, str) else []
        for each in [project.document(path)[0] for path in paths] or [source]:
            if not isinstance(each, dict):
                raise Refused("`vars` must be a mapping, or files that hold one")
            variables |= each
    assertions = list(entries(keys.get("assert"), place.at("assert")))
    return {"metadata": {}, **keys, "options": options, "vars": variables, "assert": assertions}


def _expanded(own: dict[str, Any], default: dict[str, Any], place: Place, project: Project) -> Iterator[Test]:
    test = default | own | {key: default[key] | own[key] for key in ("vars", "options", "metadata")}
    options, variables = test["options"], test["vars"]
    settings = {f"__{key}": options[key] for key in ("prefix", "suffix") if options.get(key)}
    if options.get("transform"):
        settings["__transform"] = project.code(options["transform"])
    if own.get("providerOutput"):
        settings["__providerOutput"] = own["providerOutput"]
    if test.get("provider"):
        settings["__provider"] = test["provider"].for_adapter()
    if code := options.get("transformVars"):
        variables = variables | _transformed(variables, code, project)
    for combination in expand(variables, not options.get("disableVarExpansion"), project):
        yield Test(
            place=place,
            variables=combination,
            settings=settings,
            default_assertions=[] if options.get("disableDefaultAsserts") else default["assert"],
            assertions=own["assert"],
            description=str(own.get("description", "")),
            judge=options.get("provider"),
            metadata=test["metadata"],
            **{key: test.get(key) for key in ("threshold", "provider", "prompts", "providers")},
        )


def _transformed(variables: dict[str, Any], code: str, project: Project) -> dict[str, Any]:
    if is_file(code):
        result = project.run(code, "get_transform", variables, {})
    else:
        project.note("`transformVars` ran once, now. The cases hold its result.")
        result = call_javascript(code, vars=variables, context={})
    if not isinstance(result, dict):
        raise ScriptError("`transformVars` must return a mapping")
    return result


def read_table(path: Path, project: Project) -> Iterator[Entry]:
    allow_long_cells()
    text = project.text(path)
    # A variable's name holds none of these, so the header shows which one the spreadsheet wrote.
    delimiter = next((each for each in ",;\t" if each in next(lines_of(text), "")), ",")
    rows = csv.DictReader(lines_of(text), delimiter=delimiter)
    try:
        for row in rows:
            place = Place.on_line(project.reading, path, rows.line_num)
            test = None
            with reporting(place):
                if None in row or None in row.values():
                    raise Refused("the row and the header have different numbers of cells")
                test = _test({column.strip(): cell for column, cell in row.items()})
            if test:
                yield test, place
    except csv.Error as error:
        raise Refused(f"{path.name} is not CSV: {error}") from None


def _test(row: dict[str, str]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "options": {}, "metadata": {}}
    filled = {column: cell for column, cell in row.items() if cell.strip()}
    checks = {column: _assertion(cell.strip()) for column, cell in filled.items() if column.startswith("__expected")}
    for column, cell in row.items():
        name, _, rest = column.removeprefix("__").partition(":")
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif column in checks or column not in filled:
            continue
        elif name in ("description", "providerOutput"):
            test[name] = cell
        elif name in ("prefix", "suffix"):
            test["options"][name] = cell
        elif name == "threshold":
            test[name] = _number(cell)
        elif name == "metric":
            for check in checks.values():
                check["metric"] = cell
        elif name == "metadata" and rest.endswith("[]"):
            test[name][rest[:-2]] = [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", cell)]
        elif name == "metadata" and rest:
            test[name][rest] = cell
        elif name == "config" and (target := rest.removesuffix(":threshold")) != rest and target in row:
            checks.get(target, {})["threshold"] = _number(cell)
        else:
            raise Refused(f"the column {quoted(column)} cannot be carried over")
    return test | {"assert": list(checks.values())}


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise Refused(f"the threshold {quoted(cell)} is not a number") from None


def _assertion(cell: str) -> dict[str, Any]:
    if is_file(cell) and (script := re.search(r"\.(py|[cm]?[jt]s)(:[\w.]+)?$", cell)):
        return {"type": "python" if script[1] == "py" else "javascript", "value": cell}
    found = _ASSERTION.fullmatch(cell)
    written = found["type"] if found else ""
    written = _ALIASES.get(written, written) if found and found["value"] is not None else written
    kind = written.removeprefix("not-")
    if not found or not (kind in KNOWN_TYPES or _OTHER_TYPES.fullmatch(kind)):
        return {"type": "equals", "value": cell}
    assertion: dict[str, Any] = {"type": written}
    if value := (found["value"] or "").strip():
        assertion["value"] = split_list(value) if kind.endswith(("-any", "-all")) else value
    if found["threshold"] or kind in _THRESHOLDS:
        assertion["threshold"] = _number(found["threshold"]) if found["threshold"] else _THRESHOLDS[kind]
    return assertion
