"""A configuration's tests, with their defaults, one for each combination of variables."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from agentlens.core.javascript import plain
from agentlens.importers.promptfoo.model_keys import READ_BY_A_MODEL
from agentlens.importers.promptfoo.project import DATA_SUFFIXES, FILE, Project, Refused, is_file, reporting
from agentlens.importers.promptfoo.providers import Provider, read_providers
from agentlens.importers.promptfoo.table import read_table
from agentlens.importers.promptfoo.variables import ScriptReference, expand, filled, trimmed_in
from agentlens.suite.parsing.documents import Entry, entries, read_json_lines
from agentlens.suite.parsing.problems import Place, quoted
from agentlens.worker.scripts import ScriptError, call, script_in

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
    **dict.fromkeys(("disableVarExpansion", "disableDefaultAsserts", "runSerially"), bool),
    "provider": str | dict,
    "rubricPrompt": str | list,
    "repeat": int,
}
_OTHER_OPTIONS = ("storeOutputAs", "factuality")


@dataclass(frozen=True)
class Test:
    place: Place
    variables: dict[str, Any]
    settings: dict[str, Any]
    """What the agent needs to know besides the variables."""
    default_assertions: list[Entry]
    assertions: list[Entry]
    description: str
    threshold: float | None
    metadata: dict[str, Any]
    judge: Entry | None
    rubric_prompt: str | list[Any] | None
    provider: Provider | None
    model_options: dict[str, Any]
    """What the default test's `options` add to every model's `config`."""
    prompts: list[str] | None
    providers: list[str] | None

    @property
    def input(self) -> dict[str, Any]:
        return {name: value for name, value in self.variables.items() if not isinstance(value, ScriptReference)}


def read_tests(config: dict[str, Any], place: Place, project: Project) -> list[Test]:
    default: dict[str, Any] = _read({}, place, project)
    with reporting(place.at("defaultTest")):
        entry: Entry = config.get("defaultTest", {}), place.at("defaultTest")
        default = _read(*(project.document(project.find(entry[0])[0]) if is_file(entry[0]) else entry), project, True)
    if "providerOutput" in default:
        place.at("defaultTest").report("a default `providerOutput` cannot be carried over; set it in each test.")

    def expanded(scenario: dict[str, Any], test: Any, at: Place) -> Iterator[Test]:
        return _expanded(_merged(scenario, _read(test, at, project)), default, at, project)

    def tests_in(written: Any, at: Place, scenario: dict[str, Any]) -> Iterator[Test]:
        for entry, entry_place in entries(written, at):
            for test in project.whole_or_not("file", entry_place, partial(_written, entry, entry_place, project)):
                yield from project.whole_or_not("test", test[1], partial(expanded, scenario, *test))

    def scenario_tests(written: Any, where: Place) -> Iterator[Test]:
        for scenario, at in _written(written, where, project):
            keys = project.read_keys(scenario, {"description": str, "config": list, "tests": list | str}, at, ())
            for common in _written(keys.get("config"), at.at("config"), project):
                shared = _read(*common, project)
                shared["metadata"].setdefault("conversationId", f"scenario at {common[1].keys}")
                yield from tests_in(keys.get("tests") or [{}], at.at("tests"), shared)

    written = config.get("tests") or [{}] * config.keys().isdisjoint(("scenarios", "redteam"))
    tests = list(tests_in(written, place.at("tests"), _read({}, place, project)))
    for scenario in entries(config.get("scenarios"), place.at("scenarios")):
        tests += project.whole_or_not("scenario", scenario[1], partial(scenario_tests, *scenario))
    return tests


def _merged(general: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    mappings = {key: general[key] | own[key] for key in ("vars", "options", "metadata")}
    return general | own | mappings | {"assert": general["assert"] + own["assert"]}


def _written(value: Any, place: Place, project: Project) -> Iterator[Entry]:
    for entry, at in entries(value, place):
        if isinstance(entry, dict) and "path" in entry:
            keys = project.read_keys(entry, {"path": str, "config": dict}, at)
            yield from _in_files(keys.pop("path", ""), keys, at, project)
        else:
            yield from _in_files(entry, {}, at, project) if isinstance(entry, str) else [(entry, at)]


def _in_files(written: str, arguments: dict[str, Any], place: Place, project: Project) -> Iterator[Entry]:
    reference = FILE + written.removeprefix(FILE)
    if "://" in reference.removeprefix(FILE):
        raise Refused(f"tests from {quoted(written)} cannot be carried over; save them as a CSV file")
    if script_in(reference):
        yield from entries(project.run(reference, "generate_tests", **arguments), place)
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


def _read(test: Any, place: Place, project: Project, is_default: bool = False) -> dict[str, Any]:
    """Every part that is read later keeps its place, since it may come from the default test."""
    keys = project.read_keys(test, _KEYS, place, ("assertScoringFunction",))
    written = keys.get("options", {})
    # promptfoo hands a model the options that it does not know itself.
    for_model = {key: item for key, item in written.items() if key in READ_BY_A_MODEL - _OPTIONS.keys()}
    own = {key: item for key, item in written.items() if not (is_default and key in for_model)}
    options = project.read_keys(own, _OPTIONS, place.at("options"), (*_OTHER_OPTIONS, *for_model))
    if is_default:
        keys["model_options"] = for_model
    if "repeat" in options:
        project.note("A test's `repeat` is left out; the suite's `repetitions` says how often every case runs.")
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
    test = _merged(default, own)
    options, variables = test["options"], test["vars"]
    settings = dict[str, Any]()
    if options.get("transform"):
        settings["transform"] = project.code(options["transform"])
    if own.get("providerOutput"):
        settings["providerOutput"] = own["providerOutput"]
    model_options = default.get("model_options", {})
    if test.get("provider"):
        if test["provider"].model:
            test["provider"] = test["provider"].with_config(model_options, place, project)
        settings["provider"] = test["provider"].described("model", "config")
    if code := options.get("transformVars"):
        variables = variables | _transformed(variables, code, project)
    for combination in expand(variables, not options.get("disableVarExpansion"), project):
        around: dict[str, Any] = {
            key: filled(options[key], combination) for key in ("prefix", "suffix") if options.get(key)
        }
        scripts = {name: str(value) for name, value in combination.items() if isinstance(value, ScriptReference)}
        if project.has_prompt_scripts and (trimmed := trimmed_in(combination, variables)):
            around["trimmed"] = trimmed
        yield Test(
            place=place,
            variables=combination,
            settings=settings | around | ({"scripts": scripts} if scripts else {}),
            default_assertions=[] if options.get("disableDefaultAsserts") else default["assert"],
            assertions=own["assert"],
            description=str(own.get("description", "")),
            judge=options.get("provider"),
            rubric_prompt=options.get("rubricPrompt"),
            metadata=test["metadata"],
            model_options=model_options,
            **{key: test.get(key) for key in ("threshold", "provider", "prompts", "providers")},
        )


def _transformed(variables: dict[str, Any], code: str, project: Project) -> dict[str, Any]:
    if is_file(code):
        result = project.run(code, "get_transform", vars=variables, context={})
    else:
        project.note("`transformVars` ran once, now. The cases hold its result.")
        result = call({"code": code, "arguments": {"vars": variables, "context": {}}})["returned"]
    if not isinstance(result, dict):
        raise ScriptError("`transformVars` must return a mapping")
    return result
