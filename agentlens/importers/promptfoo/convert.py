"""A promptfoo configuration to suites, their cases and what they need beside them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from agentlens.core.errors import UsageError
from agentlens.core.javascript import to_json
from agentlens.importers.conversion import Conversion
from agentlens.importers.promptfoo.cases import WrittenCase, in_conversations, write_cases
from agentlens.importers.promptfoo.project import DATA_SUFFIXES, Project, Refused, unique_slug
from agentlens.importers.promptfoo.prompts import KEYS as PROMPT_KEYS
from agentlens.importers.promptfoo.prompts import Prompt, read_prompts
from agentlens.importers.promptfoo.providers import Provider, may_give_data, read_providers
from agentlens.importers.promptfoo.tests import Test, read_tests
from agentlens.suite.parsing.documents import entries
from agentlens.suite.parsing.problems import Place, Reading
from agentlens.suite.promptfoo_prompts import fill_prompt, uses_conversation

_WITHOUT_EFFECT = (
    "outputPath",
    "sharing",
    "writeLatestResults",
    "tags",
    "metadata",
    "showProgressBar",
    "cache",
    "delay",
    "derivedMetrics",
    "tracing",
    "share",
    "table",
    "verbose",
    "progressBar",
    "maxEvalTimeMs",
)
_KEYS = {
    **dict.fromkeys(("prompts", "providers", "targets", "tests", "scenarios", "redteam"), object),
    **dict.fromkeys(("$schema", "assertionTemplates", *_WITHOUT_EFFECT), object),
    **dict.fromkeys(("evaluateOptions", "commandLineOptions", "env"), dict),
    "description": str,
    "extensions": list,
    "defaultTest": dict | str,
}
_RUN_KEYS = dict.fromkeys(("maxConcurrency", "repeat", "timeoutMs"), int) | dict.fromkeys(_WITHOUT_EFFECT, object)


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


def pair_up(providers: Sequence[Provider], prompts: Sequence[Prompt], project: Project) -> list[Pair]:
    out = project.out
    prompt_names: list[str] = []
    for prompt in prompts:
        prompt_names.append(unique_slug(prompt.name, prompt_names, "prompt"))
    pairs: dict[str, Pair] = {}
    for provider in providers:
        chosen = [
            each for each in zip(prompts, prompt_names, strict=True) if _is_chosen(each[0].labels, provider.prompts)
        ]
        if prompts and not chosen:
            project.leave_out("provider", provider.place.at("prompts"), "`prompts` matches no prompt's label")
        for prompt, prompt_name in chosen:
            words = [provider.name] * (len(providers) > 1) + [prompt_name] * (len(prompts) > 1)
            name = unique_slug(" ".join(words), pairs, "")
            suite = out.with_stem(f"{out.stem}-{name}") if name else out
            pairs[name] = Pair(suite, provider, prompt, out.with_name(f"{out.stem}-prompts") / prompt_name)
    return list(pairs.values())


def _subject(pair: Pair, tests: Sequence[Test], files: dict[Path, str], project: Project) -> Iterator[dict[str, Any]]:
    """The suite's keys that are under test. A prompt that has no file gains one in `files`."""
    prompt = pair.prompt
    for test in () if prompt.is_script else tests:
        fill_prompt(prompt.source, test.variables)
    provider = pair.provider.with_config(prompt.config, prompt.place.at("config"), project)
    if provider.model:
        provider = provider.with_config(tests[0].model_options, provider.place.at("config"), project)
    path = prompt.path or pair.prompt_file.with_suffix(prompt.suffix)
    agent: dict[str, Any] = {"prompt": project.from_suite(path.resolve())}
    is_plain = provider.works_as_model and not (uses_conversation(prompt.source) or any(t.settings for t in tests))
    if not (is_plain and prompt.works_as_agent([test.input for test in tests], provider.model)):
        agent |= {"function": prompt.function, "part": prompt.part, "provider": provider.described()}
        agent = {"promptfoo": _without_empty(agent)}
    if not prompt.path:
        files[path] = prompt.source
    yield _without_empty({"agent": agent, "model": provider.model, "params": dict(provider.config)})


def _without_empty(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


def convert(path: Path, out: Path, is_strict: bool = False) -> Conversion:
    """Raises one UsageError that lists every problem, if one of them touches the whole project or nothing is left."""
    if out.suffix not in (".yaml", ".yml"):
        raise UsageError(f"--out {out}: name a .yaml file.")
    path = _config_file(path).resolve()
    project = Project(Reading(path), out, is_strict)
    problems, files = project.reading.problems, dict[Path, str]()
    try:
        document, place = project.document(path)
    except Refused as error:
        if not problems.count:
            problems.add(path, 0, f"{error}.")
        raise problems.as_error() from None
    config = project.read_keys(document, _KEYS, place, ("nunjucksFilters", "basePath"))
    settings = _settings(config, place, project)
    pairs = _pairs(config, place, project)
    # A conversation with a turn missing is another conversation.
    project.is_strict |= any(uses_conversation(pair.prompt.source) for pair in pairs)
    project.providers = [pair.provider for pair in pairs]
    project.has_prompt_scripts = any(pair.prompt.is_script for pair in pairs)
    tests = read_tests(config, place, project)
    added = [*(pair.prompt.config for pair in pairs), *(test.model_options for test in tests[:1])]
    gives_text = all(pair.provider.gives_text for pair in pairs) and not any(map(may_give_data, added))
    cases, defaults = write_cases(tests, gives_text, project)
    conversations = [pair for pair in pairs if uses_conversation(pair.prompt.source)]

    subjects: dict[Path, dict[str, Any]] = {}
    suites_of: defaultdict[WrittenCase, list[Path]] = defaultdict(list)
    for pair in pairs:
        own = [case for case in cases if pair.runs(case.test)]
        own = in_conversations(own, project) if pair in conversations else own
        read = partial(_subject, pair, [case.test for case in own], files, project)
        for subject in project.whole_or_not("suite", pair.prompt.place, read) if own else ():
            subjects[pair.suite] = subject
            for case in own:
                suites_of[case].append(pair.suite)
    for case in cases:
        if pairs and not any(pair.runs(case.test) for pair in pairs):
            project.leave_out("test", case.test.place, "this test's `prompts` and `providers` match nothing")
    if not (subjects or problems.count or project.left_out):
        place.report("there is nothing to run: the prompts or the tests are empty.")
    if problems.count or not subjects:
        raise UsageError("\n".join([*([str(problems.as_error())] * bool(problems.count)), *project.left_out]))

    # Cases that the same suites run share a file; without filters, that is all of them.
    shared = [] if conversations else defaults
    groups: defaultdict[tuple[Path, ...], list[Any]] = defaultdict(list)
    for case, suites in suites_of.items():
        groups[tuple(suites)].append(case.as_data(without=len(shared)))
    names = {suites: f"{out.stem}.cases{f'-{n}' * (n > 1)}.yaml" for n, suites in enumerate(groups, 1)}
    heading = "".join(f"# {line}\n" for line in project.left_out)
    heading = heading and f"# Only a part of {path.name} was imported:\n{heading}"
    for suite, subject in subjects.items():
        rest = {"defaults": shared and {"evaluators": shared}, "cases": [names[of] for of in names if suite in of]}
        files[suite] = heading + _as_yaml(subject | settings | _without_empty(rest))
    files |= {out.with_name(names[suites]): _as_yaml(group) for suites, group in groups.items()}
    if any(re.search(r"\S\.[cm]?[jt]s\b", to_json(subject)) for subject in subjects.values()):
        project.note("If your scripts use packages, add `carry: [node_modules]` so that the base has them too.")
    return Conversion(files, list(subjects), notes=list(project.notes), left_out=project.left_out)


def _pairs(config: dict[str, Any], place: Place, project: Project) -> list[Pair]:
    key = "providers" if "providers" in config else "targets"
    if not config.get(key):
        place.report("there are no `providers`; is this a promptfoo configuration?")
    written = config.get("prompts") or "{{prompt}}"
    if isinstance(written, dict) and not written.keys() <= PROMPT_KEYS.keys():
        written = [{"id": reference, "label": label} for reference, label in written.items()]
    providers, prompts = list[Provider](), list[Prompt]()
    for entry, at in entries(config.get(key), place.at(key)):
        providers += project.whole_or_not("provider", at, partial(read_providers, entry, at, project))
    for entry, at in entries(written, place.at("prompts")):
        prompts += project.whole_or_not("prompt", at, partial(read_prompts, entry, at, project))
    return pair_up(providers, prompts, project)


def _config_file(path: Path) -> Path:
    candidates = [path / f"promptfooconfig{suffix}" for suffix in DATA_SUFFIXES] if path.is_dir() else [path]
    for candidate in candidates:
        if candidate.suffix in DATA_SUFFIXES and candidate.is_file():
            return candidate
    raise UsageError(f"{path}: give a promptfoo configuration in YAML or JSON, or the folder of promptfooconfig.yaml.")


def _settings(config: dict[str, Any], place: Place, project: Project) -> dict[str, Any]:
    options = project.read_keys(
        config.get("evaluateOptions", {}), _RUN_KEYS, place.at("evaluateOptions"), ["filterRange"]
    )
    options |= project.read_keys(config.get("commandLineOptions", {}), _RUN_KEYS, place.at("commandLineOptions"))
    if "redteam" in config:
        project.leave_out("red team", place.at("redteam"), "`redteam` cannot be carried over; see `agentlens explore`")
    for extension, at in entries(config.get("extensions"), place.at("extensions")):
        if str(extension).endswith((":afterEach", ":afterAll")):  # What these return changes no verdict.
            project.leave_out("extension", at, "`extensions` do not run; do any cleaning up in a `teardown`")
        else:
            at.report("`extensions` may change the tests, so they cannot be left out; do their work in a `setup`.")
    for name in config.get("env", {}):
        if re.search(r"_(KEY|TOKEN)$", name):
            project.note(f"`env` is not copied into a suite; set {name}.")
        else:  # Without it, a call might go to another address.
            place.at("env").at(name).report(f"`env` cannot be carried over; set {name} yourself, and remove it.")
    for key in _WITHOUT_EFFECT:
        if key in config or key in options:
            project.note(f"`{key}` is left out; it decides no verdict.")
    settings = {
        "description": config.get("description"),
        "concurrency": options.get("maxConcurrency"),
        "repetitions": options.get("repeat"),
        "timeout_s": options.get("timeoutMs", 0) / 1000,
    }
    return _without_empty(settings)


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
