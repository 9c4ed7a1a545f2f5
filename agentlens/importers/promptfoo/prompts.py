"""A configuration's prompts."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import TemplateError as JinjaError

from agentlens.core.errors import UsageError
from agentlens.importers.promptfoo.adapter.expressions import TemplateError
from agentlens.importers.promptfoo.adapter.prompts import fill_prompt, is_chat, messages_in, prompts_in
from agentlens.importers.promptfoo.adapter.scripts import script_in
from agentlens.importers.promptfoo.adapter.text import parsed, to_json
from agentlens.importers.promptfoo.project import FILE, Project, Refused, is_file, read_keys, reporting
from agentlens.suite.parsing.documents import entries, parse_fragment
from agentlens.suite.parsing.problems import Place, quoted
from agentlens.suite.parsing.yaml_text import parse_yaml
from agentlens.suite.prompts import load_prompt

_KEYS = {"id": str, "label": str, "raw": str, "config": dict}
_PATH = re.compile(r"[^\s{]+\.(txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(:[\w.]+)?")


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
    if isinstance(value, dict) and not value.keys() <= _KEYS.keys():
        value = [{"id": reference, "label": label} for reference, label in value.items()]
    prompts = []
    for entry, at in entries(value, place):
        keys = read_keys({"id": entry} if isinstance(entry, str) else entry, _KEYS, at)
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
