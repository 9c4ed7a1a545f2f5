"""Reports: of work that is already done, and as files."""

import errno
import os
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from agentlens.core.errors import AgentLensError, UsageError
from agentlens.core.gates import Gates
from agentlens.core.locations import is_report
from agentlens.core.records import Experiment
from agentlens.core.secrets import Secrets
from agentlens.core.text_files import MAX_LOG_BYTES, read_text, write_text
from agentlens.report import json_file, renderer
from agentlens.store import open_store
from agentlens.verdict.combining import without_suites
from agentlens.verdict.model import AnyVerdict, Verdict, no_verdict, suites_of

if TYPE_CHECKING:
    from agentlens.store.store import Store

Result = TypeVar("Result", bound=AnyVerdict)


def are_several(suites: Sequence[Path]) -> bool:
    """Whether they get a combined verdict. A folder always does, so that scripts can rely on the report's shape."""
    return len(suites) > 1 or any(path.is_dir() for path in suites)


def report_from_file(path: Path) -> AnyVerdict:
    return json_file.parse_any(read_text(path, most_bytes=MAX_LOG_BYTES), str(path))


def ranking_from_file(path: Path, format_: str) -> str | None:
    """Rendered again. None if the file holds another kind of report."""
    from agentlens.report import ranking

    found = ranking.parse(read_text(path, most_bytes=MAX_LOG_BYTES))
    return ranking.render(format_, found) if found else None


def report_of(store: "Store", experiment: Experiment) -> Verdict:
    """The verdict that it got when it ran, or else its results alone."""
    if stored := store.report(experiment):
        return json_file.parse(stored, f"The report of experiment {experiment.id}")
    from agentlens.store.comparisons import against, read_comparison
    from agentlens.verdict.decide import decide

    return decide(read_comparison(store, against(store, experiment, None), Gates()))


def rendered(name: str, verdict: AnyVerdict, db: str | None) -> str:
    """Only the HTML report shows more than the verdict holds: the stored traces."""
    if name != "html" or db is None or not any(each.candidate for each in suites_of(verdict)):
        return renderer(name)(verdict)
    from agentlens.store.case_trials import case_trials

    with open_store(db) as store:
        return renderer(name)(verdict, partial(case_trials, store))


def require_writable(paths: Iterable[Path], *in_use: str | Path | None) -> None:
    """Asked before any money is spent. Only an earlier report may be replaced: any other file may be the only copy."""
    taken = {Path(str(each).removeprefix("sqlite:///")).resolve() for each in in_use if each}
    for path in paths:
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
            raise UsageError(f"{path}: cannot be written. Choose another path.")
        if path.is_relative_to("/dev") or str(path) == os.environ.get("GITHUB_STEP_SUMMARY"):
            continue
        if path.resolve() in taken:
            raise UsageError(f"{path}: this command already uses that file for something else. Choose another path.")
        if path.is_file() and path.stat().st_size and not is_report(path):
            raise UsageError(
                f"{path}: would be overwritten, and is no AgentLens report. Choose another path, or remove it."
            )
        taken.add(path.resolve())


def with_reports(
    job: Callable[[], Result],
    files: Mapping[str, Path],
    db: str,
    *in_use: str | Path | None,
    suites: Sequence[Path] = (),
) -> Result:
    """Run the job and write its reports, whatever the outcome, so that an old report never stands for a new run."""
    require_writable(files.values(), db, *in_use)

    def write_all(verdict: AnyVerdict) -> None:
        for name, path in files.items():
            write_text(path, rendered(name, verdict, db))

    try:
        verdict = job()
    except (Exception, KeyboardInterrupt) as error:
        failure = no_verdict(failure_message(error), error.exit_code if isinstance(error, AgentLensError) else 3)
        write_all(without_suites(failure) if are_several(suites) else failure)
        raise
    write_all(verdict)
    return verdict


def failure_message(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "The run was interrupted."
    if isinstance(error, OSError) and error.errno:  # A full disk, say: nothing that a traceback would explain.
        remedy = " Lower --concurrency, or raise `ulimit -n`." * (error.errno == errno.EMFILE)
        return f"{error.filename or 'The system refused'}: {error.strerror}.{remedy} Finished trials are kept."
    if isinstance(error, MemoryError):
        return "Memory ran out. Finished trials are kept; lower --concurrency, or split the suite with --shard."
    bug = "AgentLens has a bug. Please report this:\n" + "".join(traceback.format_exception(error))
    return Secrets(os.environ).hide(str(error) if isinstance(error, AgentLensError) else bug)
