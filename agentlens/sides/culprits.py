"""The hunks that a search has named, as a report quotes them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from agentlens.core.culprits import Culprit
from agentlens.core.values import shorten
from agentlens.sides.hunks import Hunk, Kind
from agentlens.sides.subsets import Subsets
from agentlens.sides.worktree import ENV_FILE
from agentlens.stats.blame import Search, hunks_in

_MOST_LINES, _LONGEST_LINE = 20, 300
_TOKEN = re.compile(r"\w+|\W")
_ONLY_IMPORTS = re.compile(r"(\s*(import|from) .*|\s*)")


def culprits_of(subsets: Subsets, search: Search) -> Iterator[Culprit]:
    checkout = subsets.checkout
    for number, cause in enumerate(search.causes, 1):
        passes, failures = search.tallies[cause.hunks]
        places = hunks_in(cause.hunks)
        renames = Counter(pair for at in places for pair in _renames(subsets.hunks[at]))
        at_fault = [at for at in places if cause.decisive >> at & 1 or not _only_supports(subsets.hunks[at], renames)]
        for hunks in _adjoining([subsets.hunks[at] for at in at_fault or places]):
            file, last = hunks[0].file, max(len(hunks[0].file.new), 1)
            first = min(hunks[0].edit.new.start + 1, last)
            yield Culprit(
                case=checkout.cases[0].id,
                file=file.name.as_posix(),
                line=first,
                last_line=max([first, *(at + 1 for hunk in hunks for at in hunk.edit.new if file.new[at].strip())]),
                diff=_shortened(checkout.secrets.hide(_quoted(hunks))),
                is_deleted=file.is_deleted,
                cause=number,
                certainty=min(int(cause.chance * 1000), 999) / 1000,
                passes=passes,
                runs=passes + failures,
            )


def _only_supports(hunk: Hunk, renames: Counter[tuple[str, str]]) -> bool:
    """New imports, or a rename that another hunk makes too. The others need these only in order to run."""
    if own := _renames(hunk):
        return all(renames[pair] > 1 for pair in own)
    return hunk.kind is Kind.LINES and not hunk.removed and all(map(_ONLY_IMPORTS.fullmatch, hunk.added))


def _renames(hunk: Hunk) -> set[tuple[str, str]]:
    """The old and the new names, if it changes nothing else."""
    old, new = (_TOKEN.findall("\n".join(lines)) for lines in (hunk.removed, hunk.added))
    pairs = {pair for pair in zip(old, new, strict=False) if pair[0] != pair[1]}
    return pairs if len(old) == len(new) and all(word.isidentifier() for pair in pairs for word in pair) else set()


def _adjoining(hunks: Sequence[Hunk]) -> list[list[Hunk]]:
    groups: list[list[Hunk]] = []
    for hunk in sorted(hunks, key=lambda each: (each.file.name, each.edit.new.start, each.edit.old.start)):
        last = groups[-1][-1] if groups else None
        is_next = last and last.file is hunk.file and last.kind is hunk.kind is Kind.LINES
        if last and is_next and last.edit.new.stop == hunk.edit.new.start:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    return groups


def _quoted(hunks: Sequence[Hunk]) -> str:
    file, kind = hunks[0].file, hunks[0].kind
    if kind is not Kind.LINES:
        whole = "deleted" if file.is_deleted else "added" if file.is_new else "replaced"
        what = {
            Kind.NAME: f"renamed from {file.old_name}",
            Kind.MODE: "mode changed",
            Kind.LINE_ENDS: "line ends changed",
        }
        return f"({what.get(kind, whole)})"
    if ENV_FILE.search(file.name.as_posix()):  # The base's values are not among the secrets that are known.
        return "(the lines of an env file are not quoted)"
    removed, added = (
        [f"-{it}" for hunk in hunks for it in hunk.removed],
        [f"+{it}" for hunk in hunks for it in hunk.added],
    )
    return "\n".join([*removed, *added])


def _shortened(diff: str) -> str:
    """After masking, since a secret that is cut in two would not be found."""
    lines = diff.split("\n")
    while not lines[-1].removeprefix("+").strip() and len(lines) > 1:
        lines.pop()
    more = [f"({len(lines) - _MOST_LINES:,} more lines)"] * (len(lines) > _MOST_LINES)
    return "\n".join([*(shorten(line, _LONGEST_LINE) for line in lines[:_MOST_LINES]), *more])
