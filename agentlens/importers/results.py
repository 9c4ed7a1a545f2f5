"""Results that another runner made, as trials."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from agentlens.errors import UsageError, did_you_mean
from agentlens.importers.result_logs import read_log
from agentlens.importers.result_tables import Result, read_rows
from agentlens.records import Trial
from agentlens.secrets import Secrets

MOST_REPETITIONS = 1000


def read_results(path: Path, system: str | None, pass_at: float) -> list[Trial]:
    results = read_log(path, pass_at) if path.suffix.lower() in (".json", ".eval") else read_rows(path, pass_at)
    by_case: defaultdict[str, list[Trial]] = defaultdict(list)
    secrets = Secrets(os.environ)
    for result in _of_system(path, list(results), system):
        trials = by_case[result.trial.case]
        trials.append(secrets.hide(replace(result.trial, repetition=len(trials))))
        if len(trials) > MOST_REPETITIONS:
            raise UsageError(f"{path}: `{result.trial.case}` has over {MOST_REPETITIONS:,} trials, which is the limit.")
    return [trial for trials in by_case.values() for trial in trials]


def _of_system(path: Path, results: list[Result], system: str | None) -> Iterable[Result]:
    systems = list(dict.fromkeys(result.system for result in results))
    if not systems:
        raise UsageError(f"{path}: there are no results in it.")
    if system not in systems and (system is not None or len(systems) > 1):
        hint = did_you_mean(system or "", systems) or f" It has: {', '.join(f'`{each}`' for each in systems[:20])}."
        raise UsageError(f"{path}: choose one system with --system.{hint}")
    return (result for result in results if system in (None, result.system))
