"""The project being read: its files, and what there is to say about them."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, product
from pathlib import Path
from typing import Any

import msgspec

from agentlens.core.text_files import NotText, read_text
from agentlens.core.values import encode_written
from agentlens.importers.promptfoo.adapter.expressions import TemplateError
from agentlens.importers.promptfoo.adapter.scripts import NoNode, ScriptError, call_file, script_in
from agentlens.importers.promptfoo.adapter.templates import render
from agentlens.importers.promptfoo.adapter.text import to_json, to_text
from agentlens.suite.parsing.documents import Entry, read_document
from agentlens.suite.parsing.problems import Place, Reading, location, quoted

FILE = "file://"
ADAPTER = "promptfoo_adapter"
DATA_SUFFIXES = (".yaml", ".yml", ".json")
_MOST_REFERRED = 1_000_000
_MOST_REFERENCES = 5
_MEDIA = re.compile(r"\.(pdf|png|jpe?g|gif|webp|bmp|svg|mp[34]|wav|ogg|webm|[cm]?ts)$", re.IGNORECASE)


class Refused(Exception):
    """Something that cannot be carried over."""


@contextmanager
def reporting(place: Place) -> Iterator[None]:
    """Notes a refusal and goes on, so that one message can list them all."""
    try:
        yield
    except (Refused, TemplateError, ScriptError, NoNode) as error:
        place.report(f"{str(error).rstrip('.')}.")


def read_keys(value: Any, types: Mapping[str, Any], place: Place) -> dict[str, Any]:
    """The keys of a mapping that are known and of the right type. Every other is reported."""
    if not isinstance(value, dict):
        place.report(f"{place.label} must be a mapping.")
        return {}
    known = {}
    for key, item in value.items():
        if key not in types:
            place.at(key).report(f"{quoted(key)} cannot be carried over; remove it.")
        elif isinstance(item, types[key]):
            known[key] = item
        elif item is not None:
            place.at(key).report(f"{quoted(key)} cannot be {quoted(msgspec.json.encode(item).decode())}.")
    return known


def plain(value: Any) -> Any:
    """Without the spelling of numbers, which promptfoo forgets."""
    return msgspec.to_builtins(value, enc_hook=encode_written)


def is_file(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(FILE)


def unique_slug(text: str, taken: Collection[str], fallback: str) -> str:
    stem = name = re.sub(r"[\W_]+", "-", text.lower())[:60].strip("-") or fallback
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


@dataclass
class Project:
    reading: Reading
    out: Path
    notes: dict[str, None] = field(default_factory=dict)

    def note(self, text: str) -> None:
        self.notes[text] = None

    def find(self, reference: str, folder: Path | None = None) -> list[Path]:
        pattern, folder = reference.removeprefix(FILE), folder or self.reading.folder
        names = [pattern] if (folder / pattern).is_file() else glob.glob(pattern, root_dir=folder, recursive=True)
        paths = [Path(os.path.normpath(folder / name)) for name in sorted(names) if (folder / name).is_file()]
        if not paths:
            raise Refused(f"{quoted(reference)} matches no file")
        return paths

    def text(self, path: Path) -> str:
        try:
            return read_text(path)
        except NotText as error:
            raise Refused(f"{location(path, error.line)}: {error.problem}") from None

    def document(self, path: Path) -> Entry:
        document = read_document(path, self.reading)
        if document is None:
            raise Refused(f"{quoted(path.name)} cannot be read")
        return _dereferenced(plain(document[0])), document[1]

    def content(self, reference: str) -> Any:
        """A data file's value, or another file's text."""
        path = self.find(reference)[0]
        self.note(f"The content of {path.name} is copied, so later edits of that file have no effect.")
        return self.document(path)[0] if path.suffix in DATA_SUFFIXES else self.text(path).strip()

    def from_suite(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.out.parent.resolve())).as_posix()

    def code(self, code: str) -> str:
        """Inline code as it is, and a script's reference as the suite needs it."""
        if not is_file(code):
            return code
        path, function = self._script(code)
        return FILE + self.from_suite(path) + function

    def run(self, reference: str, python_default: str, *arguments: Any) -> Any:
        path, function = self._script(reference)
        self.note(f"{path.name} ran once, now. The cases hold its result.")
        return call_file(f"{FILE}{path}{function}", python_default, *arguments)

    def _script(self, reference: str) -> tuple[Path, str]:
        script = script_in(reference)
        if script is None:
            raise Refused(f"{quoted(reference)} is not a .py, .js, .cjs or .mjs script")
        return self.find(script[0])[0], f":{script[1]}" if script[1] else ""


def _dereferenced(document: Any) -> Any:
    """Follows a configuration's `$ref`s to its own parts. Any other stays, since it may belong to a JSON Schema."""
    followed = count()

    def follow(value: Any, seen: tuple[str, ...]) -> Any:
        if seen and next(followed) > _MOST_REFERRED:
            raise Refused(f"`$ref`s expand to more than {_MOST_REFERRED:,} values; use fewer")
        if isinstance(value, list):
            return [follow(item, seen) for item in value]
        if not isinstance(value, dict):
            return value
        pointer = value.get("$ref")
        if isinstance(pointer, str) and pointer.startswith("#/") and pointer not in seen:
            target = document
            for key in pointer[2:].split("/"):
                target = target.get(key) if isinstance(target, dict) else None
            if target is not None:
                target = follow(target, (*seen, pointer))
                rest = {key: follow(item, seen) for key, item in value.items() if key != "$ref"}
                return target | rest if isinstance(target, dict) else target
        return {key: follow(item, seen) for key, item in value.items()}

    try:
        return follow(document, ()) if isinstance(document, dict) and "prompts" in document else document
    except RecursionError:
        raise Refused("`$ref`s are nested too deeply; flatten them") from None


def expand(variables: Mapping[str, Any], lists_too: bool, project: Project) -> Iterator[dict[str, Any]]:
    choices = []
    for value in variables.values():
        expands = lists_too and isinstance(value, list) and value and isinstance(value[0], str)
        choices.append([each for item in (value if expands else [value]) for each in _loaded(item, project)])
    for values in product(*choices):
        yield _resolved(dict(zip(variables, values, strict=True)))


def _loaded(value: Any, project: Project) -> list[Any]:
    if script_in(value):
        return [project.code(value)]
    if is_file(value):
        project.note("Variables from files are copied into the cases.")
        return [_content(path, project) for path in project.find(value)]
    return [value.removesuffix("\n") if isinstance(value, str) else value]


def _content(path: Path, project: Project) -> str:
    if _MEDIA.search(path.name):
        raise Refused(f"the variable {quoted(FILE + path.name)} cannot be carried over; only text can")
    return to_json(project.document(path)[0]) if path.suffix in (".yaml", ".yml") else project.text(path).strip()


def _resolved(variables: dict[str, Any]) -> dict[str, Any]:
    for _ in range(_MOST_REFERENCES):
        before = variables
        variables = {name: filled(value, before) if isinstance(value, str) else value for name, value in before.items()}
        if variables == before:
            break
    return variables


def filled(shape: Any, variables: Mapping[str, Any]) -> Any:
    """Fills a template in now, which is refused if it names something that is only known in a run."""
    later = [name for name, value in variables.items() if script_in(value)] + ["env"] * ("env" not in variables)
    for name in later:
        if re.search(rf"\{{[{{%][^}}]*(?<![\w.]){re.escape(name)}\b", to_text(shape)):
            raise Refused(f"`{name}` is only known in a run, so only a prompt or a script can use it")
    return render(shape, variables)
