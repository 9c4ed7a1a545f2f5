"""A promptfoo configuration to suites, their cases and what they need beside them."""

import re
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

import yaml

from agentlens.core.errors import UsageError
from agentlens.importers.conversion import Conversion
from agentlens.importers.promptfoo import adapter
from agentlens.importers.promptfoo.cases import write_cases
from agentlens.importers.promptfoo.project import ADAPTER, DATA_SUFFIXES, Project, Refused, read_keys
from agentlens.importers.promptfoo.prompts import read_prompts
from agentlens.importers.promptfoo.providers import read_providers
from agentlens.importers.promptfoo.subjects import pair_up, write_subject
from agentlens.importers.promptfoo.tests import read_tests
from agentlens.suite.parsing.problems import Place, Reading

_WITHOUT_EFFECT = ("outputPath", "sharing", "writeLatestResults", "tags", "metadata", "showProgressBar", "cache")
_KEYS = {
    **dict.fromkeys(("prompts", "providers", "targets", "tests", "$schema", "assertionTemplates"), object),
    **dict.fromkeys(_WITHOUT_EFFECT, object),
    "description": str,
    "defaultTest": dict | str,
    "evaluateOptions": dict,
}
_RUN_KEYS = dict.fromkeys(("maxConcurrency", "repeat", "timeoutMs"), int) | dict.fromkeys(_WITHOUT_EFFECT, object)


def convert(path: Path, out: Path) -> Conversion:
    """Raises one UsageError that lists everything which cannot be carried over."""
    if out.suffix not in (".yaml", ".yml"):
        raise UsageError(f"--out {out}: name a .yaml file.")
    path = _config_file(path).resolve()
    project = Project(Reading(path), out)
    problems = project.reading.problems
    try:
        document, place = project.document(path)
    except Refused as error:
        if not problems.count:
            problems.add(path, 0, f"{error}.")
        raise problems.as_error() from None
    config = read_keys(document, _KEYS, place)
    config.setdefault("providers", config.get("targets"))
    if not config["providers"]:
        place.report("there are no `providers`; is this a promptfoo configuration?")
    providers = read_providers(config["providers"], place.at("providers"), project)
    prompts = read_prompts(config.get("prompts") or "{{prompt}}", place.at("prompts"), project)
    tests = read_tests(config, place, project)
    cases, defaults = write_cases(tests, all(provider.gives_text for provider in providers), project)
    settings = _settings(config, place, project) | ({"defaults": {"evaluators": defaults}} if defaults else {})

    # Cases that the same suites run share a file; without filters, that is all of them.
    pairs = pair_up(providers, prompts, out)
    groups: dict[tuple[Path, ...], list[Any]] = {}
    for test, case in zip(tests, cases, strict=True):
        suites = tuple(pair.suite for pair in pairs if pair.runs(test))
        if pairs and not suites:
            test.place.report("this test's `prompts` and `providers` match nothing.")
        groups.setdefault(suites, []).append(case)
    names = {suites: f"{out.stem}.cases{f'-{n}' * (n > 1)}.yaml" for n, suites in enumerate(groups, 1)}

    conversion = Conversion({}, [])
    for pair in pairs:
        subject = write_subject(pair, [test for test in tests if pair.runs(test)], conversion.files, project)
        if case_files := [name for suites, name in names.items() if pair.suite in suites]:
            conversion.suites.append(pair.suite)
            conversion.files[pair.suite] = _as_yaml(subject | settings | {"cases": case_files})
    if not (conversion.suites or problems.count):
        place.report("there is nothing to run: the prompts or the tests are empty.")
    problems.raise_if_any()
    conversion.files |= {out.with_name(names[suites]): _as_yaml(group) for suites, group in groups.items()}
    if any(f"{ADAPTER}:" in text for text in conversion.files.values()):
        conversion.files |= _adapter_files(out.with_name(ADAPTER))
    if any(re.search(r"file://\S+\.[cm]?js\b", text) for text in conversion.files.values()):
        project.note("If your scripts use packages, add `carry: [node_modules]` so that the base has them too.")
    conversion.notes += project.notes
    return conversion


def _config_file(path: Path) -> Path:
    candidates = [path / f"promptfooconfig{suffix}" for suffix in DATA_SUFFIXES] if path.is_dir() else [path]
    for candidate in candidates:
        if candidate.suffix in DATA_SUFFIXES and candidate.is_file():
            return candidate
    raise UsageError(f"{path}: give a promptfoo configuration in YAML or JSON, or the folder of promptfooconfig.yaml.")


def _settings(config: dict[str, Any], place: Place, project: Project) -> dict[str, Any]:
    options = read_keys(config.get("evaluateOptions", {}), _RUN_KEYS, place.at("evaluateOptions"))
    for key in _WITHOUT_EFFECT:
        if key in config or key in options:
            project.note(f"`{key}` is left out; it decides no verdict.")
    settings = {
        "description": config.get("description"),
        "concurrency": options.get("maxConcurrency"),
        "repetitions": options.get("repeat"),
        "timeout_s": options.get("timeoutMs", 0) / 1000,
    }
    return {key: value for key, value in settings.items() if value}


def _adapter_files(folder: Path) -> dict[Path, str]:
    sources = sorted(package_files(adapter).iterdir(), key=lambda source: source.name)
    return {folder / each.name: each.read_text("utf-8") for each in sources if each.name.endswith((".py", ".mjs"))}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # A suite reads `1e3` as a number, which PyYAML does not know to quote.
        style = "|" if "\n" in data else "'" if re.fullmatch(r"[-+.\deE]+", data) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _as_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
