"""Each pair of a provider and a prompt, as what one suite tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentlens.importers.promptfoo.adapter.scripts import script_in
from agentlens.importers.promptfoo.project import ADAPTER, FILE, Project, reporting, unique_slug
from agentlens.importers.promptfoo.prompts import Prompt
from agentlens.importers.promptfoo.providers import Provider
from agentlens.importers.promptfoo.tests import Test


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
