"""The edits between versions of text files: git's hunks, with those in prose cut into single lines."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from agentlens.sides.git import Git

_PLAIN_DIFF = (
    *("--no-index", "--text", "--unified=0", "--inter-hunk-context=0", "--find-renames"),
    *("--no-color", "--no-ext-diff", "--no-textconv"),
)
_HEADER = re.compile(rb"^diff --git \S*/(\d+) \S*/(\d+)$|^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_TRIPLE_QUOTED, _IN_BACKTICKS = re.compile(rb'(?s)("""|\'\'\').*?\1'), re.compile(rb"`(?:\\.|[^`\\])*`")
_LONG_STRINGS = {
    **dict.fromkeys((".py", ".java", ".kt", ".cs", ".swift", ".scala", ".ex", ".exs"), _TRIPLE_QUOTED),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx", ".go"), _IN_BACKTICKS),
}
_CODE = {*_LONG_STRINGS, ".rb", ".rs", ".php", ".c", ".h", ".cc", ".cpp", ".sh", ".sql", ".lock", ".ipynb"}
_ONLY_A_STRING = re.compile(rb"""\s*\+?\s*[fr]?("(\\.|[^"\\])*"|'(\\.|[^'\\])*')\s*[,+]?\s*|\s*""")
_WORD = re.compile(rb"[\w\x80-\xff]+")
_MOST_LINES_CUT, _MOST_COMPARED, _COMPARED_BYTES = 1000, 400, 200
_ALIKE = 0.5


class Edit(NamedTuple):
    """The lines that go, and those that come, counted from 0."""

    old: range
    new: range


Lines = Sequence[bytes]
"""Without their ends."""


def edits_between(before: Mapping[Path, Lines], after: Mapping[Path, Lines]) -> dict[tuple[Path, Path], list[Edit]]:
    """By the old and the new name. They differ for a renamed file; a new or deleted one has its one name twice."""
    names = sorted({*before, *after})
    numbers = {name: str(number) for number, name in enumerate(names)}
    edits = defaultdict[tuple[Path, Path], list[Edit]](list)
    with TemporaryDirectory() as folder:
        for side, files in (("a", before), ("b", after)):
            Path(folder, side).mkdir()
            for name, lines in files.items():
                Path(folder, side, numbers[name]).write_bytes(b"".join(line + b"\n" for line in lines))
        Git(Path(folder)).attempt("diff", *_PLAIN_DIFF, "--output=diff", "a", "b")  # It exits with 1 if they differ.
        headers = _HEADER.findall(Path(folder, "diff").read_bytes())
    for old_name, new_name, old_start, old_count, new_start, new_count in headers:
        if old_name:
            found = edits[names[int(old_name)], names[int(new_name)]]
        else:
            found.append(Edit(_span(old_start, old_count), _span(new_start, new_count)))
    paired = {name for pair in edits for name in pair}
    return {(name, name): [] for name in names if name not in paired} | edits


def _span(start: bytes, count: bytes) -> range:
    length = int(count or 1)
    first = int(start) - bool(length)  # An empty span is named after the line before it.
    return range(first, first + length)


def in_single_lines(name: Path, old: Lines, new: Lines, edits: Sequence[Edit]) -> Iterator[Edit]:
    """Code stays in hunks: half of a statement's rewrite may well fail, though the change never had that fault."""
    old_prose, new_prose = _prose(name, old), _prose(name, new)
    for edit in edits:
        is_prose = old_prose.issuperset(edit.old) and new_prose.issuperset(edit.new)
        if is_prose and max(map(len, edit)) <= _MOST_LINES_CUT:
            yield from _paired(old, new, edit)
        else:
            yield edit


def _prose(name: Path, lines: Lines) -> set[int]:
    if name.suffix not in _CODE:
        return set(range(len(lines)))
    prose = {number for number, line in enumerate(lines) if _ONLY_A_STRING.fullmatch(line)}
    text, line, read = b"\n".join(lines), 0, 0
    for string in _LONG_STRINGS[name.suffix].finditer(text) if name.suffix in _LONG_STRINGS else ():
        line, read = line + text.count(b"\n", read, string.start()), string.start()
        prose.update(range(line, line + string[0].count(b"\n") + 1) if b"\n" in string[0] else ())
    return prose


def _paired(old: Lines, new: Lines, edit: Edit) -> Iterator[Edit]:
    """A line that was reworded stays with its new wording. The others are paired in order."""
    pairs = product(edit.old, edit.new) if 1 < len(edit.old) * len(edit.new) <= _MOST_COMPARED else ()
    likeness = {(i, j): _likeness(old[i], new[j]) for i, j in pairs}
    reworded: list[tuple[int, int]] = []
    for i, j in sorted(likeness, key=likeness.__getitem__, reverse=True):
        if likeness[i, j] >= _ALIKE and all((i - k) * (j - m) > 0 for k, m in reworded):
            reworded.append((i, j))
    at_old, at_new = edit.old.start, edit.new.start
    for old_stop, new_stop in (*(stop for i, j in sorted(reworded) for stop in ((i, j), (i + 1, j + 1))), _stops(edit)):
        while at_old < old_stop or at_new < new_stop:
            single = Edit(range(at_old, min(at_old + 1, old_stop)), range(at_new, min(at_new + 1, new_stop)))
            yield single
            at_old, at_new = _stops(single)


def _stops(edit: Edit) -> tuple[int, int]:
    return edit.old.stop, edit.new.stop


def _likeness(one: bytes, other: bytes) -> float:
    words, other_words = (_WORD.findall(line[:_COMPARED_BYTES]) for line in (one, other))
    starts_alike = words[:1] == other_words[:1]  # As a key and its new value do.
    return SequenceMatcher(None, words, other_words).ratio() + 0.1 * starts_alike
