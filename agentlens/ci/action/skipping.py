"""Whether a change is sure not to concern the agent. When in doubt, it does."""

import os
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from agentlens.evaluators.custom import UserFunction
from agentlens.sides.checkout import Checkout

_SUITE_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".py", ".txt")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]?", "{": "(?:", "}": ")", ",": "|"}


def can_skip(checkout: Checkout, patterns: Sequence[str], changed: Sequence[str]) -> bool:
    assert checkout.repository
    folder = checkout.relative(checkout.cwd)
    rules = [(pattern.startswith("!"), _matcher(pattern.removeprefix("!"), folder)) for pattern in patterns]
    known = [*checkout.repository.git.records("ls-files"), *changed]
    # A pattern that matches nothing is a typo, or has outlived a move.
    if not all(excludes or any(map(rule.fullmatch, known)) for excludes, rule in rules):
        return False

    def is_watched(path: str) -> bool:
        """As in a workflow's `paths`, the last pattern that matches decides."""
        matching = (not excludes for excludes, rule in reversed(rules) if rule.fullmatch(path))
        return next(matching, rules[0][0]) or (checkout.root / path / ".git").exists()

    return not any(map(is_watched, changed)) and not _touches_suite(checkout, changed)


def _matcher(pattern: str, folder: str) -> re.Pattern[str]:
    """From the top of the repository or the working directory; a bare name at any depth; a folder with all it holds."""
    pattern = pattern.removeprefix("./").strip("/")
    pieces = re.findall(r"\*\*/?|\[[\w-]+\]|.", pattern)
    body = "".join(_WILDCARDS.get(piece, piece if len(piece) > 1 else re.escape(piece)) for piece in pieces)
    start = f"(?:{re.escape(folder)}/)?" if "/" in pattern else "(?:.*/)?"
    try:
        return re.compile(f"{start}(?:{body})(?:/.*)?", re.DOTALL)
    except re.error:
        return re.compile("(?!)")


def _touches_suite(checkout: Checkout, changed: Sequence[str]) -> bool:
    suite, options = checkout.suite, checkout.options
    files = {checkout.relative(path) for path in (*suite.files, *options.env_files, *filter(None, [options.gates]))}
    # A case file that was deleted is no longer among the suite's, but lay beside them.
    folders = {os.path.dirname(checkout.relative(path)) for path in suite.files}
    checks = (check.evaluator for case in suite.cases for check in case.checks)
    packages = {each.function.partition(":")[0].partition(".")[0] for each in checks if isinstance(each, UserFunction)}
    files.update(checkout.evaluator_code.by_file(suite.cases))
    template = getattr(suite.subject.agent, "prompt", None)
    prompt = PurePosixPath(checkout.relative(template)) if template else None
    for path in map(PurePosixPath, changed):
        is_beside = path.suffix.lower() in _SUITE_SUFFIXES and any(
            path.is_relative_to(folder) if folder else len(path.parts) == 1 for folder in folders
        )
        is_evaluator = packages.intersection(path.with_suffix("").parts)
        is_included = prompt is not None and path.suffix == prompt.suffix and path.is_relative_to(prompt.parent)
        if str(path) in files or is_included or is_beside or is_evaluator or path.is_relative_to(".github/workflows"):
            return True
    return False
