"""Changing a gates file's `accept` entries in its text, so that its comments and layout stay."""

import json
import re
from collections.abc import Sequence

import msgspec
import yaml

from agentlens.core.gates import Acceptance

_KEY = "accept"
_PLAIN = re.compile(r"[A-Za-z][\w./-]*( [\w./()-]+)*", re.ASCII)

Edit = tuple[int, int, str]
"""A span of the text, and what takes its place."""


def with_entries(text: str, kept: Sequence[bool], new: Sequence[Acceptance], is_json: bool) -> str:
    """`kept` says for each entry of the text whether it stays. `new` has at least one."""
    root = yaml.compose(text.replace("\t", " ") if is_json else text, yaml.BaseLoader)
    assert isinstance(root, yaml.MappingNode)
    spelled = [spell(entry, is_json) for entry in new]
    key, value = next((pair for pair in root.value if pair[0].value == _KEY), (None, root))
    if root.flow_style and key is None:
        first = root.value[0][0].start_mark
        gap = f"\n{text[_line_start(text, first.index) : first.index]}" if first.line > root.start_mark.line else " "
        edits = [(first.index, first.index, f'"{_KEY}": [{", ".join(spelled)}],{gap}')]
    elif key is None:
        indent = " " * root.start_mark.column
        edits = [_lines_at(text, root.end_mark.index, [f"{indent}{_KEY}:", *(f"{indent}  - {it}" for it in spelled)])]
    elif isinstance(value, yaml.SequenceNode) and not value.flow_style:
        edits = _in_block_list(text, value, kept, spelled)
    elif isinstance(value, yaml.SequenceNode) and value.value and not is_json:
        edits = _in_flow_list(text, value, kept, spelled)
    else:
        edits = _in_new_list(text, key, value, kept, spelled, bool(root.flow_style))
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def spell(entry: Acceptance, is_json: bool = False) -> str:
    fields = {name: value for name, value in msgspec.structs.asdict(entry).items() if value}
    if is_json:
        return json.dumps(fields, ensure_ascii=False)
    return "{" + ", ".join(f"{name}: {_scalar(value)}" for name, value in fields.items()) + "}"


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text) and yaml.safe_load(text) == text:
        return text
    return yaml.dump(text, default_style='"', allow_unicode=True, width=2**30).strip()


def _in_block_list(text: str, entries: yaml.Node, kept: Sequence[bool], spelled: Sequence[str]) -> list[Edit]:
    starts = [_dash_line(text, entry.start_mark.index) for entry in entries.value]
    ends = [_line_end(text, _end(entry)) for entry in entries.value]
    removals = [(start, end, "") for start, end, stays in zip(starts, ends, kept, strict=True) if not stays]
    indent = text[starts[-1] : ends[-1]].partition("-")[0]
    return [*removals, _lines_at(text, ends[-1], [f"{indent}- {it}" for it in spelled], kept[-1])]


def _in_flow_list(text: str, entries: yaml.Node, kept: Sequence[bool], spelled: Sequence[str]) -> list[Edit]:
    """The new entries follow the last one, or take its place."""
    edits = []
    for entry, stays in zip(entries.value[:-1], kept, strict=False):
        comma = re.compile(r"\s*, *").match(text, entry.end_mark.index)
        edits += [] if stays else [(entry.start_mark.index, comma.end() if comma else entry.end_mark.index, "")]
    last = entries.value[-1]
    start = last.end_mark.index if kept[-1] else last.start_mark.index
    return [*edits, (start, last.end_mark.index, ", " * kept[-1] + ", ".join(spelled))]


def _in_new_list(
    text: str, key: yaml.Node, value: yaml.Node, kept: Sequence[bool], spelled: Sequence[str], is_flow: bool
) -> list[Edit]:
    """In place of nothing, of one entry that stood for the list, or of JSON's list."""
    entries = value.value if isinstance(value, yaml.SequenceNode) else [value] * len(kept)
    old = [entry for entry, stays in zip(entries, kept, strict=True) if stays]
    colon, end = text.index(":", key.end_mark.index) + 1, _end(value)
    if is_flow:
        return [(colon, end, f" [{', '.join([*(text[it.start_mark.index : _end(it)] for it in old), *spelled])}]")]
    indent = " " * (key.start_mark.column + 2)
    added = _lines_at(text, _line_end(text, end), [f"{indent}- {it}" for it in spelled])
    if value.start_mark.line == key.start_mark.line:
        return [(colon, end, f"\n{indent}- {text[value.start_mark.index : end]}" if old else ""), added]
    start, indent = _line_start(text, value.start_mark.index), " " * value.start_mark.column
    first = text[value.start_mark.index : added[0]].rstrip("\n").replace("\n", "\n  ")
    return [(start, added[0], "".join(f"{indent}- {it}\n" for it in [*[first] * len(old), *spelled]))]


def _end(node: yaml.Node) -> int:
    """A block's own end mark lies past the comments that follow it."""
    while isinstance(node, yaml.MappingNode) and not node.flow_style:
        node = node.value[-1][1]
    return int(node.end_mark.index)


def _dash_line(text: str, index: int) -> int:
    """Where the line with an entry's dash starts."""
    start = _line_start(text, index)
    while start and not text[start:index].lstrip(" ").startswith("-"):
        start = _line_start(text, start - 1)
    return start


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1


def _line_end(text: str, end: int) -> int:
    """Past the line break of the line that holds the character before `end`."""
    return text.find("\n", end - 1) + 1 or len(text)


def _lines_at(text: str, index: int, lines: Sequence[str], line_stays: bool = True) -> Edit:
    return index, index, "\n" * (line_stays and text[index - 1] != "\n") + "".join(f"{line}\n" for line in lines)
