"""Results that another runner made, as trials."""

import os
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from agentlens.core.errors import UsageError, did_you_mean
from agentlens.core.limits import MOST_REPETITIONS
from agentlens.core.records import Trial
from agentlens.core.secrets import Secrets
from agentlens.core.text_files import Encoding, problem_with_encoding
from agentlens.importers.result_logs import read_log
from agentlens.importers.result_tables import Result, read_rows

MOST_TRIALS = 1_000_000


def read_results(path: Path, system: str | None, pass_at: float, encoding: str = "utf-8") -> list[Trial]:
    if problem := problem_with_encoding(encoding):
        raise UsageError(f"--encoding: {problem}")
    read = read_log if path.suffix.lower() in (".json", ".eval") else read_rows
    results = read(path, pass_at, Encoding(encoding, "--encoding ENCODING"))
    by_case: defaultdict[str, list[Trial]] = defaultdict(list)
    secrets = Secrets(os.environ)
    results = _of_system(path, results, system)
    if sum(result.times for result in results) > MOST_TRIALS:
        raise UsageError(f"{path}: there are more than {MOST_TRIALS:,} trials; import some of the cases.")
    for result in results:
        trials, trial = by_case[result.trial.case], secrets.hide(result.trial)
        trials += [replace(trial, repetition=len(trials) + number) for number in range(result.times)]
        if len(trials) > MOST_REPETITIONS:
            raise UsageError(f"{path}: `{result.trial.case}` has over {MOST_REPETITIONS:,} trials, which is the limit.")
    return [trial for trials in by_case.values() for trial in trials]


def _of_system(path: Path, results: list[Result], system: str | None) -> list[Result]:
    systems = list(dict.fromkeys(result.system for result in results))
    if not systems:
        raise UsageError(f"{path}: there are no results in it.")
    if system not in systems and (system is not None or len(systems) > 1):
        hint = did_you_mean(system or "", systems) or f" It has: {', '.join(f'`{each}`' for each in systems[:20])}."
        raise UsageError(f"{path}: choose one system with --system.{hint}")
    return [result for result in results if system in (None, result.system)]
