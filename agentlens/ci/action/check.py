"""The second step: without the token, reach a verdict."""

import os
import shutil
import subprocess
from pathlib import Path

from agentlens.ci.action import inputs, state
from agentlens.ci.action.prepare import sets_baseline
from agentlens.ci.action.skipping import can_skip
from agentlens.commands import check as jobs
from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.limits import MOST_CONCURRENCY, MOST_REPETITIONS
from agentlens.core.locations import CACHE_MAX_AGE_DAYS
from agentlens.core.options import Options, Progress
from agentlens.sides.checkout import Checkout
from agentlens.sides.events import Event
from agentlens.verdict.model import Verdict
from agentlens.verdict.phrasing import count


def check(progress: Progress) -> Verdict:
    plan = state.load()
    if plan.error:
        raise (UsageError if plan.exit_code == UsageError.exit_code else NoVerdict)(plan.error)
    for name in plan.token_variables:
        os.environ.pop(name, None)
    inputs.enter_working_directory()
    suite, options = inputs.suite(), _options(progress)
    if sets_baseline():
        return jobs.run(suite, options, set_baseline=True)
    patterns = inputs.split(inputs.text("paths"))
    if patterns and plan.changed is not None and not inputs.flag("force-run"):
        checkout = Checkout(suite, options)
        if can_skip(checkout, patterns, plan.changed):
            summary = f"Skipped: no watched path is among the {count(len(plan.changed), 'changed file')}."
            return Verdict(passed=True, exit_code=0, skipped=True, summary=summary, suite=checkout.suite.name)
    stored = None if inputs.text("baseline-ref") else inputs.text("baseline")
    return jobs.check(suite, options, plan.base, stored or None, baseline_may_be_missing=True)


def _options(progress: Progress) -> Options:
    event, repetitions = Event.current(), inputs.number("repetitions", MOST_REPETITIONS)
    default_name = f"pr-{event.pull_request}" if event and event.pull_request else None
    return Options(
        db=inputs.text("db"),
        gates=Path(inputs.text("gates")) if inputs.text("gates") else None,
        more_gates=inputs.gates(repetitions),
        name=inputs.text("candidate-name") or default_name,
        python=_python(),
        install=inputs.text("install") or None,
        repetitions=repetitions,
        concurrency=inputs.number("concurrency", MOST_CONCURRENCY),
        env_files=[Path(path) for path in inputs.split(inputs.text("env-files"))],
        cassette=Path(inputs.text("cassette")) if inputs.text("cassette") else None,
        cache_dir=None if inputs.flag("no-cache") else Path(inputs.text("cache-path")).absolute(),
        cache_max_age=inputs.number("cache-max-age", 3650) or CACHE_MAX_AGE_DAYS,
        progress=progress,
    )


def _python() -> str | None:
    """With `install`, the version asked for. Otherwise the workflow's, never the action's own."""
    if inputs.text("install"):
        return _find_or_download(inputs.text("python-version"))
    folders = (Path.cwd(), Path(os.environ.get("GITHUB_WORKSPACE", ".")))
    if os.environ.get("VIRTUAL_ENV") or any((folder / ".venv").is_dir() for folder in folders):
        return None
    return shutil.which("python") or shutil.which("python3")


def _find_or_download(version: str) -> str:
    from uv import find_uv_bin

    # The runner's own copies save a download.
    cached = sorted(Path(os.environ.get("RUNNER_TOOL_CACHE", "/")).glob("Python/*/*/bin"))
    env = os.environ | {"PATH": os.pathsep.join([os.environ.get("PATH", ""), *map(str, cached)])}
    folder = state.file("python")
    command = [find_uv_bin(), "venv", "--quiet", "--no-project", "--no-config", f"--python={version}", str(folder)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        raise UsageError(f"The input `python-version`, {version}, is not to be had:\n{done.stderr.strip()}")
    return str(folder / "bin" / "python")
