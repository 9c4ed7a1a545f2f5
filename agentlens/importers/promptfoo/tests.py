"""A configuration's tests, with their defaults, one for each combination of variables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentlens.importers.promptfoo.adapter.scripts import ScriptError, call_javascript, script_in
from agentlens.importers.promptfoo.project import (
    DATA_SUFFIXES,
    FILE,
    Project,
    Refused,
    is_file,
    plain,
    read_keys,
    reporting,
)
from agentlens.importers.promptfoo.providers import Provider, read_providers
from agentlens.importers.promptfoo.tables import read_table
from agentlens.importers.promptfoo.variables import expand
from agentlens.suite.parsing.documents import Entry, entries, read_json_lines
from agentlens.suite.parsing.problems import Place, quoted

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
