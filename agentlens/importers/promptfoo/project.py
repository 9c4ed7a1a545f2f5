"""The project being read: its files, and what there is to say about them."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from agentlens.core.javascript import plain, to_json
from agentlens.core.nunjucks import TemplateError
from agentlens.core.text_files import NotText, read_text
from agentlens.suite.parsing.documents import Entry, read_document
from agentlens.suite.parsing.problems import Place, Problems, Reading, quoted
from agentlens.worker.scripts import CannotRun, ScriptError, call, script_in

FILE = "file://"
DATA_SUFFIXES = (".yaml", ".yml", ".json")
_MOST_REFERRED = 1_000_000
Part = TypeVar("Part")


class Refused(Exception):
    """Something that cannot be carried over."""


@contextmanager
def reporting(place: Place) -> Iterator[None]:
    """Notes a refusal and goes on, so that one message can list them all."""
    try:
        yield
    except NotText as error:
        place.reading.problems.add(error.path, error.line, error.problem)
    except (Refused, TemplateError, ScriptError, CannotRun) as error:
        place.report(f"{str(error).rstrip('.')}.")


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
    is_strict: bool
    """Whether a part that cannot be carried over stops the import."""
    providers: list[Any] = field(default_factory=list)
    """The configuration's own, which a judge may name."""
    has_prompt_scripts: bool = False
    notes: dict[str, None] = field(default_factory=dict)
    _left_out: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By problem, how many parts of each kind it has cost."""

    def note(self, text: str) -> None:
        self.notes[text] = None

    def whole_or_not(self, kind: str, place: Place, read: Callable[[], Iterable[Part]]) -> list[Part]:
        """What `read` gives, or nothing if that met a problem: half a test would pass where the whole one fails."""
        found, others = list[Part](), self.reading.problems
        self.reading.problems = own = others if self.is_strict else Problems()
        before = own.count
        try:
            with reporting(place):
                found = list(read())
        finally:
            self.reading.problems = others
        if own.count == before:
            return found
        if own is not others:
            for problem in str(own.as_error()).splitlines():
                self._left_out[problem][kind] += 1
        return []

    def leave_out(self, kind: str, place: Place, reason: str) -> None:
        def refuse() -> NoReturn:
            raise Refused(reason)

        self.whole_or_not(kind, place, refuse)

    @property
    def left_out(self) -> list[str]:
        """A line for each cause, with the first place that has it."""
        causes: dict[str, tuple[str, Counter[str]]] = {}
        for problem, parts in self._left_out.items():
            causes.setdefault(problem.partition(": ")[2], (problem, Counter()))[1].update(parts)
        return [
            f"{problem} Left out: {', '.join(f'{n:,} {kind}' + 's' * (n > 1) for kind, n in parts.items())}."
            for problem, parts in causes.values()
        ]

    def read_keys(
        self, value: Any, types: Mapping[str, Any], place: Place, refused: Collection[str] | None = None
    ) -> dict[str, Any]:
        """The keys that are known and of the right type. `refused` are all the others that promptfoo reads."""
        if not isinstance(value, dict):
            place.report(f"{place.label} must be a mapping.")
            return {}
        known = {}
        for key, item in value.items():
            if key not in types and (refused is None or key in (*refused, "$ref")):
                place.at(key).report(f"{quoted(key)} cannot be carried over; remove it.")
            elif key not in types:
                self.note(f"{quoted(key)} is ignored where it stands, as promptfoo ignores it.")
            elif isinstance(item, types[key]):
                known[key] = item
            elif item is not None:
                place.at(key).report(f"{quoted(key)} cannot be {quoted(to_json(item))}.")
        return known

    def find(self, reference: str, folder: Path | None = None) -> list[Path]:
        pattern, folder = reference.removeprefix(FILE), folder or self.reading.folder
        names = [pattern] if (folder / pattern).is_file() else glob.glob(pattern, root_dir=folder, recursive=True)
        paths = [Path(os.path.normpath(folder / name)) for name in sorted(names) if (folder / name).is_file()]
        if not paths:
            raise Refused(f"{quoted(reference)} matches no file")
        if path := next(filter(_has_windows_lines, paths), None):
            self.note(f"{path.name} has Windows line endings. They are read as `\\n`, where promptfoo keeps them.")
        return paths

    def document(self, path: Path) -> Entry:
        document = read_document(path, self.reading)
        if document is None:
            raise Refused(f"{quoted(path.name)} cannot be read")
        return _dereferenced(plain(document[0])), document[1]

    def content(self, reference: str, trim: bool = True) -> Any:
        """A data file's value, or another file's text."""
        path = self.find(reference)[0]
        self.note(f"The content of {path.name} is copied, so later edits of that file have no effect.")
        if path.suffix in DATA_SUFFIXES:
            return self.document(path)[0]
        return read_text(path).strip() if trim else read_text(path)

    def from_suite(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.out.parent.resolve())).as_posix()

    def code(self, code: str) -> str:
        """Inline code as it is, and a script's reference as the suite needs it."""
        if not is_file(code):
            return code
        path, function = self._script(code)
        return FILE + self.from_suite(path) + function

    def run(self, reference: str, python_default: str, **arguments: Any) -> Any:
        path, function = self._script(reference)
        self.note(f"{path.name} ran once, now. The cases hold its result.")
        request = {"file": str(path), "function": function[1:], "usual_function": python_default}
        return call(request | {"arguments": arguments})["returned"]

    def _script(self, reference: str) -> tuple[Path, str]:
        script = script_in(reference)
        if script is None:
            raise Refused(f"{quoted(reference)} is not a Python, JavaScript or TypeScript file")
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


def _has_windows_lines(path: Path) -> bool:
    """Only where the text itself is sent or compared."""
    if path.suffix not in (".txt", ".md", ".j2", ".html", ".xml", ".http") or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.readline(2**20).endswith(b"\r\n")
