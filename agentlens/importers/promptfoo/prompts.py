"""A configuration's prompts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import TemplateError as JinjaError

from agentlens.core.errors import UsageError
from agentlens.core.javascript import parsed, plain, to_json
from agentlens.core.nunjucks import names_in
from agentlens.core.text_files import read_text
from agentlens.importers.promptfoo.project import FILE, Project, Refused, is_file
from agentlens.suite.parsing.documents import parse_fragment
from agentlens.suite.parsing.problems import Place, quoted
from agentlens.suite.parsing.yaml_text import parse_yaml
from agentlens.suite.promptfoo_prompts import fill_prompt, is_chat, is_literal, messages_in, prompts_in
from agentlens.suite.prompts import load_prompt
from agentlens.worker.scripts import script_in

KEYS = {"id": str, "label": str, "raw": str, "config": dict}
_PATH = re.compile(r"[^\s{]+\.(txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(:[\w.]+)?")


@dataclass(frozen=True)
class Prompt:
    name: str
    place: Place
    source: str
    """Its template, which for a chat is JSON, or else its script."""
    path: Path | None = None
    is_script: bool = False
    function: str | None = None
    part: int | None = None
    """Its number in a file of several."""
    labels: tuple[str, ...] = ()
    config: Mapping[str, Any] = field(default_factory=dict)

    @property
    def suffix(self) -> str:
        """For a file of its own. A .txt file would be trimmed, and split at `---`."""
        return ".json" if is_chat(parsed(self.source)) else ".j2"

    def works_as_agent(self, inputs: Sequence[Mapping[str, Any]], model: str | None) -> bool:
        """Whether `agent: {prompt: ...}`, which is plain Jinja, would send every case the same messages."""
        if self.is_script or self.part:
            return False
        with TemporaryDirectory() as folder:
            draft = Path(folder, f"prompt{self.suffix}")
            draft.write_bytes(self.source.encode())
            try:
                native = load_prompt(self.path or draft)
                return all(
                    native.render(given) == messages_in(fill_prompt(self.source, given), model) for given in inputs
                )
            except (UsageError, JinjaError, TypeError, ValueError):
                return False


def read_prompts(entry: Any, place: Place, project: Project) -> Iterator[Prompt]:
    keys = project.read_keys({"id": entry} if isinstance(entry, str) else entry, KEYS, place, ("function", "template"))
    if not (written := keys.get("raw") or keys.get("id")):
        raise Refused("a prompt needs `raw` or `id`")
    for prompt in _prompts_for(written, place, project):
        labels = (*(keys[key] for key in ("label", "id") if key in keys), *prompt.labels)
        name = keys.get("label", prompt.name) + (f" {prompt.part}" if prompt.part else "")
        if not prompt.is_script and parsed(prompt.source) is None:
            if is_literal(prompt.source):
                project.note(f"A line of the prompt {quoted(name)} leaves a tag open, so promptfoo fills nothing in.")
            else:
                names_in(prompt.source)  # Refuses a template that cannot be read, even if no test is left for it.
        elif not prompt.is_script and isinstance(data := parsed(prompt.source), dict | list) and not is_chat(data):
            project.note(
                f"The prompt {quoted(name)} is JSON but no list of messages. A model gets it as text, "
                "where promptfoo would send it in place of the messages."
            )
        yield replace(prompt, name=name, labels=labels, config=keys.get("config", {}))


def _prompts_for(written: str, place: Place, project: Project) -> Iterator[Prompt]:
    if not (is_file(written) or _PATH.fullmatch(written)):
        if re.match(r"(exec:|(langfuse|portkey|helicone)://)", written):
            raise Refused(f"the prompt {quoted(written)} cannot be carried over; save it as a file")
        chat = parse_fragment(written, parse_yaml, place) if written.lstrip().startswith("- role:") else None
        yield Prompt("prompt", place, to_json(plain(chat.value), indent=2) if chat else written)
        return
    reference = FILE + written.removeprefix(FILE)
    if script := script_in(reference):
        if script[0].endswith(".py") and not script[1]:
            raise Refused(f"name the function of the prompt {quoted(written)}, as in `prompt.py:build`")
        path = project.find(script[0])[0]
        yield Prompt(script[1] or path.stem, place, read_text(path), path, is_script=True, function=script[1])
        return
    for path in project.find(reference):
        if path.suffix not in (".txt", ".md", ".j2", ".json", ".jsonl", ".yaml", ".yml"):
            raise Refused(f"prompts in {quoted(path.name)} cannot be carried over; save them as .txt or .json")
        sources, labels = prompts_in(path, project.reading), (reference.removeprefix(FILE), path.name)
        for number, source in enumerate(sources, 1):
            yield Prompt(path.stem, place, source, path, part=number if sources[1:] else None, labels=labels)
