"""The second step: without the token, reach a verdict."""

import os
import re
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from agentlens.ci.action import inputs
from agentlens.ci.action.prepare import sets_baseline
from agentlens.commands import suites as jobs
from agentlens.commands.drift import drift
from agentlens.commands.reports import are_several, failure_message
from agentlens.commands.turns import verdict_of
from agentlens.core.errors import AgentLensError, NoVerdict, UsageError
from agentlens.core.limits import MAX_COUNT, MOST_CONCURRENCY, MOST_REPETITIONS
from agentlens.core.locations import CACHE_MAX_AGE_DAYS
from agentlens.core.options import Options, Progress
from agentlens.core.values import count
from agentlens.evaluators.custom import UserFunction
from agentlens.sides.checkout import Checkout
from agentlens.sides.events import Event
from agentlens.sides.installers import InstallFailed
from agentlens.sides.job_tokens import withhold
from agentlens.sides.lock_files import folders_up, names_dependencies
from agentlens.sides.pythons import create_environment
from agentlens.sides.worktree import CLONES_VARIABLE, CannotCheckOut
from agentlens.suite.finding import SUFFIXES
from agentlens.verdict.combining import combine, without_suites
from agentlens.verdict.model import AnyVerdict, Verdict, no_verdict

_SUITE_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".py", ".txt")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]?", "{": "(?:", "}": ")", ",": "|"}


def check(progress: Progress) -> AnyVerdict:
    plan = inputs.load_plan()
    if plan.error:
        raise (UsageError if plan.exit_code == UsageError.exit_code else NoVerdict)(plan.error)
    withhold(plan.token_variables)
    os.environ[CLONES_VARIABLE] = str(inputs.step_file("clones"))
    inputs.use_completed_event()
    inputs.enter_working_directory()
    suites, options = inputs.suites(), _options(progress)
    if not suites:
        raise UsageError("The input `suite` is required: a suite file, a folder of them, or one of these a line.")
    try:
        return _verdict(suites, options, plan)
    except AgentLensError as error:
        if not are_several(suites):
            raise
        return without_suites(no_verdict(failure_message(error), error.exit_code))


def _verdict(suites: Sequence[Path], options: Options, plan: inputs.Plan) -> AnyVerdict:
    if inputs.flag("drift"):
        return _drift(suites, options)
    if sets_baseline():
        return jobs.run(suites, options, set_baseline=True)
    patterns = inputs.split(inputs.text("paths"))
    if (
        patterns
        and plan.changed is not None
        and not inputs.flag("force-run")
        and (skipped := _skipped(suites, options, patterns, plan.changed))
    ):
        return skipped
    stored = None if inputs.text("baseline-ref") else inputs.text("baseline")
    try:
        return jobs.check(suites, options, plan.base, stored or None, baseline_may_be_missing=True)
    except CannotCheckOut:
        if plan.fetch_error is None:
            raise
        raise NoVerdict(
            "The base's files could not all be fetched. If some are in another private repository, give the action "
            f"the same token as `actions/checkout`, as `github-token`.\n{plan.fetch_error}"
        ) from None


def _drift(suites: Sequence[Path], options: Options) -> AnyVerdict:
    since = inputs.day("drift-since")
    if not are_several(suites):
        return drift(suites[0], options, since)
    with jobs.opened(suites, options) as checkouts:
        return combine(
            [verdict_of(checkout, lambda each: drift(each.suite.path, options, since)) for checkout in checkouts]
        )


def _skipped(
    suites: Sequence[Path], options: Options, patterns: Sequence[str], changed: Sequence[str]
) -> AnyVerdict | None:
    summary = f"Skipped: no watched path is among the {count(len(changed), 'changed file')}."
    skipped = partial(Verdict, passed=True, exit_code=0, skipped=True, summary=summary)
    if not are_several(suites):
        checkout = Checkout(suites[0], options)
        return skipped(suite=checkout.suite.name) if can_skip(checkout, patterns, changed) else None
    with jobs.opened(suites, options) as checkouts:
        # A suite that was deleted from a folder need not have lain beside any other.
        files = [checkouts[0].root / name for name in changed if name.lower().endswith(SUFFIXES)]
        is_edited = any(file.is_relative_to(path.resolve()) for path in suites for file in files)
        may_skip = not is_edited and all(can_skip(each, patterns, changed) for each in checkouts)
    return without_suites(skipped()) if may_skip else None


def _options(progress: Progress) -> Options:
    event, repetitions = Event.current(), inputs.number("repetitions", MOST_REPETITIONS)
    default_name = f"pr-{event.pull_request}" if event and event.pull_request else None
    return Options(
        db=inputs.text("db"),
        gates=Path(inputs.text("gates")) if inputs.text("gates") else None,
        more_gates=inputs.gates(repetitions),
        name=inputs.text("candidate-name") or None,
        default_name=default_name,
        python=_python(),
        install=inputs.text("install") or None,
        repetitions=repetitions,
        concurrency=inputs.number("concurrency", MOST_CONCURRENCY),
        env_files=[Path(path) for path in inputs.split(inputs.text("env-files"))],
        fresh=inputs.flag("fresh"),
        cassette=Path(inputs.text("cassette")) if inputs.text("cassette") else None,
        cache_dir=None if inputs.flag("no-cache") else Path(inputs.text("cache-path")).absolute(),
        cache_max_age=inputs.number("cache-max-age", 3650) or CACHE_MAX_AGE_DAYS,
        blame=inputs.number("blame", MAX_COUNT),
        progress=progress,
    )


def _python() -> str | None:
    """With `install`, the version asked for, or else each side's own. Otherwise the workflow's, never the action's."""
    if inputs.text("install"):
        return _find_or_download(version) if (version := inputs.text("python-version")) else None
    folders = (Path.cwd(), Path(os.environ.get("GITHUB_WORKSPACE", ".")))
    if os.environ.get("VIRTUAL_ENV") or any((folder / ".venv").is_dir() for folder in folders):
        return None
    return shutil.which("python") or shutil.which("python3")


def _find_or_download(version: str) -> str:
    try:
        return str(create_environment(inputs.step_file("python"), [version], os.environ))
    except InstallFailed as error:
        raise UsageError(f"The input `python-version`, {version}, is not to be had:\n{error.output}") from None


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

    return not (
        any(map(is_watched, changed)) or _touches_suite(checkout, changed) or _touches_install(checkout, changed)
    )


def _touches_install(checkout: Checkout, changed: Sequence[str]) -> bool:
    starts, given = (checkout.cwd, checkout.suite.home), checkout.options.install or ""
    folders = {folder for start in starts for folder in folders_up(start, checkout.root)}
    named = [(checkout.cwd / word).resolve() for word in re.split(r"[\s=\[]", given) if word]
    paths = [checkout.root / name for name in changed]
    return any(path in named or (path.parent in {*folders, *named} and names_dependencies(path.name)) for path in paths)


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
