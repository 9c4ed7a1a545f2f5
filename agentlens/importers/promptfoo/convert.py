"""A promptfoo configuration to suites, their cases and what they need beside them."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files as package_files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from jinja2 import TemplateError as JinjaError

from agentlens.core.errors import UsageError
from agentlens.importers.conversion import Conversion
from agentlens.importers.promptfoo import adapter
from agentlens.importers.promptfoo.adapter.expressions import TemplateError
from agentlens.importers.promptfoo.adapter.prompts import fill_prompt, is_chat, messages_in, prompts_in
from agentlens.importers.promptfoo.adapter.scripts import script_in
from agentlens.importers.promptfoo.adapter.text import parsed, to_json, to_text
from agentlens.importers.promptfoo.assertions import Translator, read_assertions
from agentlens.importers.promptfoo.project import (
    ADAPTER,
    DATA_SUFFIXES,
    FILE,
    Project,
    Refused,
    is_file,
    read_keys,
    reporting,
    unique_slug,
)
from agentlens.importers.promptfoo.providers import Provider, read_providers
from agentlens.importers.promptfoo.tests import Test, read_tests
from agentlens.suite.parsing.documents import entries, parse_fragment
from agentlens.suite.parsing.problems import Place, Reading, quoted
from agentlens.suite.parsing.yaml_text import parse_yaml
from agentlens.suite.prompts import load_prompt

_PROMPT_KEYS = {"id": str, "label": str, "raw": str, "config": dict}
_PATH = re.compile(r"[^\s{]+\.(txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(:[\w.]+)?")
_WITHOUT_EFFECT = ("outputPath", "sharing", "writeLatestResults", "tags", "metadata", "showProgressBar", "cache")
_KEYS = {
    **dict.fromkeys(("prompts", "providers", "targets", "tests", "$schema", "assertionTemplates"), object),
    **dict.fromkeys(_WITHOUT_EFFECT, object),
    "description": str,
    "defaultTest": dict | str,
    "evaluateOptions": dict,
}
_RUN_KEYS = dict.fromkeys(("maxConcurrency", "repeat", "timeoutMs"), int) | dict.fromkeys(_WITHOUT_EFFECT, object)


@dataclass(frozen=True)
class Prompt:
    name: str
    place: Place
    source: str = ""
    """Its template; a chat's is JSON."""
    path: Path | None = None
    script: str | None = None
    part: int | None = None
    """Its number in a file of several."""
    labels: tuple[str, ...] = ()
    config: Mapping[str, Any] = field(default_factory=dict)

    @property
    def suffix(self) -> str:
        """For a file of its own. A .txt file would be trimmed, and split at `---`."""
        return ".json" if is_chat(parsed(self.source)) else ".j2"

    def sends(self, variables: Mapping[str, Any]) -> list[dict[str, Any]]:
        return messages_in(fill_prompt(self.source, variables))

    def works_as_agent(self, inputs: Sequence[Mapping[str, Any]]) -> bool:
        """Whether `agent: {prompt: ...}`, which is Jinja, would send every case the same messages."""
        if self.script or self.part:
            return False
        with TemporaryDirectory() as folder:
            draft = Path(folder, f"prompt{self.suffix}")
            draft.write_bytes(self.source.encode())
            try:
                native = load_prompt(self.path or draft)
                return all(native.render(given) == self.sends(given) for given in inputs)
            except (UsageError, JinjaError, TemplateError, TypeError, ValueError):
                return False


def read_prompts(value: Any, place: Place, project: Project) -> list[Prompt]:
    if isinstance(value, dict) and not value.keys() <= _PROMPT_KEYS.keys():
        value = [{"id": reference, "label": label} for reference, label in value.items()]
    prompts = []
    for entry, at in entries(value, place):
        keys = read_keys({"id": entry} if isinstance(entry, str) else entry, _PROMPT_KEYS, at)
        with reporting(at):
            if not (written := keys.get("raw") or keys.get("id")):
                raise Refused("a prompt needs `raw` or `id`")
            for prompt in _prompts_for(written, at, project):
                labels = (*(keys[key] for key in ("label", "id") if key in keys), *prompt.labels)
                name = keys.get("label", prompt.name) + (f" {prompt.part}" if prompt.part else "")
                prompts.append(replace(prompt, name=name, labels=labels, config=keys.get("config", {})))
    return prompts


def _prompts_for(written: str, place: Place, project: Project) -> Iterator[Prompt]:
    if not (is_file(written) or _PATH.fullmatch(written)):
        if re.match(r"(exec:|(langfuse|portkey|helicone)://)", written):
            raise Refused(f"the prompt {quoted(written)} cannot be carried over; save it as a file")
        chat = parse_fragment(written, parse_yaml, place) if written.lstrip().startswith("- role:") else None
        yield Prompt("prompt", place, to_json(chat.value, indent=2) if chat else written)
        return
    reference = FILE + written.removeprefix(FILE)
    if script := script_in(reference):
        if script[0].endswith(".py") and not script[1]:
            raise Refused(f"name the function of the prompt {quoted(written)}, as in `prompt.py:build`")
        yield Prompt(script[1] or Path(script[0]).stem, place, script=project.code(reference))
        return
    for path in project.find(reference):
        if path.suffix in (".yaml", ".yml"):
            sources = [to_json(project.document(path)[0], indent=2)]
        elif path.suffix in (".txt", ".md", ".j2", ".json", ".jsonl"):
            sources = prompts_in(project.text(path), path.suffix)
        else:
            raise Refused(f"prompts in {quoted(path.name)} cannot be carried over; save them as .txt or .json")
        labels = (reference.removeprefix(FILE), path.name)
        # The adapter reads only UTF-8, so it gets a copy.
        kept = None if path.read_bytes().startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else path
        for number, source in enumerate(sources, 1):
            yield Prompt(path.stem, place, source, kept, part=number if sources[1:] else None, labels=labels)


@dataclass(frozen=True)
class Pair:
    suite: Path
    provider: Provider
    prompt: Prompt
    prompt_file: Path
    """Where the prompt goes if it needs a file of its own, without the suffix."""

    def runs(self, test: Test) -> bool:
        labels = (self.provider.label or "", self.provider.id)
        return _is_chosen(self.prompt.labels, test.prompts) and _is_chosen(labels, test.providers)


def _is_chosen(labels: Sequence[str], wanted: Sequence[Any] | None) -> bool:
    return wanted is None or any(
        label == name or label.startswith(name[:-1] if name.endswith("*") else f"{name}:")
        for name in map(str, wanted)
        for label in labels
    )


def pair_up(providers: Sequence[Provider], prompts: Sequence[Prompt], out: Path) -> list[Pair]:
    prompt_names: list[str] = []
    for prompt in prompts:
        prompt_names.append(unique_slug(prompt.name, prompt_names, "prompt"))
    pairs: dict[str, Pair] = {}
    for provider in providers:
        chosen = [
            each for each in zip(prompts, prompt_names, strict=True) if _is_chosen(each[0].labels, provider.prompts)
        ]
        if prompts and not chosen:
            provider.place.at("prompts").report("`prompts` matches no prompt's label.")
        for prompt, prompt_name in chosen:
            words = [provider.name] * (len(providers) > 1) + [prompt_name] * (len(prompts) > 1)
            name = unique_slug(" ".join(words), pairs, "")
            suite = out.with_stem(f"{out.stem}-{name}") if name else out
            pairs[name] = Pair(suite, provider, prompt, out.with_name(f"{out.stem}-prompts") / prompt_name)
    return list(pairs.values())


def write_subject(pair: Pair, tests: Sequence[Test], files: dict[Path, str], project: Project) -> dict[str, Any]:
    """The suite's keys that are under test. A prompt that has no usable file gains one in `files`."""
    prompt, subject = pair.prompt, dict[str, Any]()
    with reporting(prompt.place):
        for test in tests:
            prompt.sends(test.variables)
    with reporting(pair.provider.place):
        provider = pair.provider.with_config(prompt.config, prompt.place.at("config"), project)
        is_plain = not any(test.settings or any(map(script_in, test.variables.values())) for test in tests)
        is_native = is_plain and provider.works_as_model and prompt.works_as_agent([test.input for test in tests])
        path = prompt.path
        if path and path.suffix in (".yaml", ".yml") and not is_native:
            project.note(
                f"The adapter reads no YAML, so a JSON copy of {path.name} is under test. Edit that from now on."
            )
            path = None
        if not (path or prompt.script):
            path = pair.prompt_file.with_suffix(prompt.suffix)
            files[path] = prompt.source
        place = project.from_suite(path.resolve()) if path else ""
        if is_native:
            subject = {"agent": {"prompt": place}, "model": provider.model, "params": dict(provider.config)}
        else:
            params = {
                "prompt": prompt.script or FILE + place,
                "part": prompt.part if prompt.path else None,
                "provider": provider.for_adapter(),
            }
            subject = {"agent": f"{ADAPTER}:run", "params": {key: value for key, value in params.items() if value}}
    return subject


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


def write_cases(tests: Sequence[Test], providers_give_text: bool, project: Project) -> tuple[list[Any], list[Any]]:
    """A case for each test, and the evaluators that they all start with."""
    cases: dict[str, dict[str, Any]] = {}
    defaults = []
    for test in tests:
        gives_text = test.provider.gives_text if test.provider else providers_give_text
        is_text = gives_text and "__transform" not in test.settings
        is_text &= isinstance(test.settings.get("__providerOutput", ""), str)
        translator, names = Translator(project, is_text, test.threshold is not None), list[str]()
        default, own = (
            translator.evaluators(read_assertions(written, test.variables, test.judge, project), names)
            for written in (test.default_assertions, test.assertions)
        )
        defaults.append(default)
        # Not by position, so that importing again after adding a test keeps the others' history.
        name = unique_slug(test.description or " ".join(map(to_text, test.variables.values())), cases, "case")
        cases[name] = _case(name, test, default + own)
    shared = defaults[0] if defaults and all(each == defaults[0] for each in defaults) else []
    for case in cases.values():
        if own := case.pop("evaluators")[len(shared) :]:
            case["evaluators"] = own
    return list(cases.values()), shared


def _case(name: str, test: Test, evaluators: list[Any]) -> dict[str, Any]:
    case: dict[str, Any] = {"id": name, "description": test.description, "input": test.input, "metadata": test.metadata}
    case = {key: value for key, value in case.items() if value or key == "input"}
    has_no_weight = bool(evaluators) and all(each.get("weight") == 0 for each in evaluators)
    if test.threshold is not None and evaluators:
        if not 0 <= test.threshold <= (0 if has_no_weight else 1):
            test.place.at("threshold").report(f"no score from these assertions can be judged by {test.threshold:g}.")
        case["min_score"] = test.threshold
    return case | {"evaluators": evaluators + ["no_error"] * has_no_weight}
