"""One experiment, whole, as gzipped JSON lines: a header, then a line for each trial."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace
from sqlalchemy.exc import IntegrityError

from agentlens.core.errors import UsageError
from agentlens.core.locations import private
from agentlens.core.records import CaseRecord, Experiment, Facts, Trial
from agentlens.core.text_files import MAX_LOG_BYTES
from agentlens.store.store import Store
from agentlens.verdict.model import Verdict

VERSION = 1


class _Version(msgspec.Struct):
    agentlens_archive: int


class _Header(_Version):
    experiment: Experiment
    cases: list[CaseRecord]
    report: Verdict | None


def write_archive(store: Store, experiment: Experiment, path: Path) -> None:
    report = store.report(experiment)
    header = _Header(
        VERSION, experiment, store.cases(experiment), msgspec.json.decode(report or "null", type=Verdict | None)
    )
    try:
        with open(path, "wb", opener=private) as raw, gzip.open(raw, "wb", compresslevel=6) as file:
            file.write(msgspec.json.encode(header) + b"\n")
            for trial in store.trials(experiment):
                file.write(msgspec.json.encode(trial) + b"\n")
    except OSError as error:
        raise UsageError(f"{path}: cannot be written ({error.strerror}).") from None


def _lines(file: gzip.GzipFile, path: Path) -> Iterator[bytes]:
    while line := file.readline(MAX_LOG_BYTES + 1):
        if len(line) > MAX_LOG_BYTES:
            raise UsageError(f"{path}: a record unpacks to more than {MAX_LOG_BYTES >> 20} MiB. Nothing was stored.")
        yield line


def import_archive(store: Store, path: Path, name: str | None) -> Experiment:
    try:
        with gzip.open(path) as file:
            lines = _lines(file, path)
            first = next(lines, b"")
            if msgspec.json.decode(first, type=_Version).agentlens_archive > VERSION:
                raise UsageError(f"{path} was written by a newer AgentLens. Upgrade to import it.")
            header = msgspec.json.decode(first, type=_Header)
            # Ids mean something only in the database that gave them.
            experiment = replace(
                header.experiment, name=name or header.experiment.name, paired_with=None, facts=Facts()
            )
            experiment.expendable = False
            store.add_whole(experiment, header.cases, (msgspec.json.decode(line, type=Trial) for line in lines))
    except (OSError, EOFError, zlib.error, msgspec.DecodeError, RecursionError, IntegrityError) as error:
        raise UsageError(
            f"{path} is not a whole archive from `agentlens export` ({error}). Nothing was stored."
        ) from None
    if (report := header.report) and report.candidate:
        baseline = report.baseline and replace(report.baseline, id=None)
        candidate = replace(report.candidate, id=experiment.id, name=experiment.name)
        store.save_report(experiment, replace(report, baseline=baseline, candidate=candidate))
    return experiment
