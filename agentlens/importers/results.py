"""Results that another runner made, as trials."""

import hashlib
import json
import os
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from agentlens.core.errors import UsageError, did_you_mean
from agentlens.core.javascript import parsed
from agentlens.core.junit import PASSED, read_junit
from agentlens.core.limits import MOST_REPETITIONS
from agentlens.core.records import Score, ToolCall, Trace, Trial
from agentlens.core.secrets import Secrets
from agentlens.core.text_files import MAX_LOG_BYTES, Encoding, problem_with_encoding, read_text
from agentlens.core.values import as_text, shorten
from agentlens.evaluators.reasons import one_line
from agentlens.importers.result_tables import Result, outcome, read_rows

MOST_TRIALS = 1_000_000
if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:  # Inspect compresses with Zstandard.
    from backports.zstd import ZstdError, zipfile

_INSPECT_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_PROMPTFOO_ERROR = 2
_NOT_UNPACKED = (OSError, EOFError, zipfile.BadZipFile, zlib.error, ZstdError)
_NOT_A_LOG = (*_NOT_UNPACKED, ValueError, LookupError, TypeError, AttributeError, RuntimeError)


def read_results(path: Path, system: str | None, pass_at: float, encoding: str = "utf-8") -> list[Trial]:
    if problem := problem_with_encoding(encoding):
        raise UsageError(f"--encoding: {problem}")
    read = {".json": read_log, ".eval": read_log, ".xml": _read_tests}.get(path.suffix.lower(), read_rows)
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


def _read_tests(path: Path, pass_at: float, encoding: Encoding) -> list[Result]:
    """XML names its own encoding."""
    tests, unlisted_failures = read_junit([path])
    if unlisted_failures:
        raise UsageError(
            f"{path} counts more failures than it lists, as when a test with subtests fails by itself. "
            "Move that test's assertions into a subtest."
        )
    results = []
    for test in tests:
        passed, reason = test.trace.output == PASSED, " ".join((test.trace.error or test.trace.output).split())
        score = Score("test", float(passed), passed, one_line(reason.removeprefix("failed: ")))
        results.append(Result("", Trial(test.id, 0, None, test.trace, passed, score.value, (score,))))
    return results


def read_log(path: Path, pass_at: float, encoding: Encoding) -> list[Result]:
    text = None if path.suffix.lower() == ".eval" else read_text(path, encoding, MAX_LOG_BYTES)
    try:
        if text is None:
            with zipfile.ZipFile(path) as log:
                names = dict.fromkeys(log.namelist())
                header = _member(log, "header.json") if "header.json" in names else {}
                samples = (_member(log, name) for name in names if name.startswith("samples/"))
                return list(_within_limit(_inspect(header, samples, pass_at)))
        data = _decoded(text)
        found = _inspect(data, data["samples"], pass_at) if "eval" in data else _promptfoo(data["results"]["results"])
        return list(_within_limit(found))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except _NOT_A_LOG as error:
        raise UsageError(
            f"{path} is neither promptfoo's `-o results.json` nor an Inspect log ({type(error).__name__}: {error}). "
            "Write rows of your own as CSV or JSONL."
        ) from None


def _member(log: zipfile.ZipFile, name: str) -> Any:
    with log.open(name) as file:
        data = file.read(MAX_LOG_BYTES + 1)
    if len(data) > MAX_LOG_BYTES:
        raise UsageError(f"`{name}` unpacks to more than {MAX_LOG_BYTES >> 20} MiB; write the scores as CSV instead.")
    return _decoded(data)


def _decoded(text: str | bytes) -> Any:
    """Inspect writes NaN, which is not JSON, for a score that it could not give."""
    return json.loads(text, parse_constant=lambda constant: None)


def _within_limit(results: Iterable[Result]) -> Iterator[Result]:
    """Only what is kept counts, and most of a log is events."""
    size = 0
    for result in results:
        size += len(msgspec.json.encode(result.trial))
        if size > MAX_LOG_BYTES:
            raise UsageError(
                f"the trials unpack to more than {MAX_LOG_BYTES >> 20} MiB; write the scores as CSV instead."
            )
        yield result


def _share(value: Any, what: str) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise UsageError(f"{what} is {shorten(as_text(value), 60)}, and only scores from 0 to 1 can be imported.")
    return float(value)


def _promptfoo(rows: list[Any]) -> Iterator[Result]:
    """A test is known by its description, or else by its variables, so that reordering the tests changes nothing."""

    def digest(row: Any) -> str:
        return hashlib.sha256(msgspec.json.encode(row.get("vars") or {}, order="sorted")).hexdigest()[:8]

    def title(row: Any) -> str:
        return shorten(
            row["testCase"].get("description") or " ".join(map(as_text, (row.get("vars") or {}).values())), 60
        )

    digests = defaultdict(set)
    for row in rows:
        digests[title(row)].add(digest(row))
    has_prompts = len({row["promptId"] for row in rows}) > 1
    for row in rows:
        case = title(row) if title(row) and len(digests[title(row)]) == 1 else f"{title(row)} {digest(row)}".strip()
        provider = row["provider"].get("label") or row["provider"]["id"]
        response, grading = row.get("response") or {}, row.get("gradingResult") or {}
        trace = Trace(
            output=response.get("output"),
            tokens=(response.get("tokenUsage") or {}).get("total"),
            cost_usd=response.get("cost"),
            latency_ms=None if response.get("cached") else row.get("latencyMs"),
            error=row.get("error") if row.get("failureReason") == _PROMPTFOO_ERROR else None,
        )
        scores = {}
        for place, part in enumerate(grading.get("componentResults") or ()):
            kind = (part.get("assertion") or {}).get("metric") or (part.get("assertion") or {}).get("type", "assertion")
            name = f"{kind}_{place + 1}" if kind in scores else kind
            scores[name] = Score(
                name, min(max(part["score"], 0), 1), part["pass"], shorten(part.get("reason", ""), 600)
            )
        score = _share(row["score"], f"the score of `{case}`")
        system = f"{provider} {row['prompt']['label']}" if has_prompts else provider
        yield Result(system, Trial(case, 0, row.get("vars"), trace, row["success"], score, tuple(scores.values())))


def _inspect(header: Any, samples: Iterable[Any], pass_at: float) -> Iterator[Result]:
    if header.get("status") != "success":
        raise UsageError("this evaluation did not finish. Complete it with `inspect eval-retry`, and import that log.")
    for sample in samples:
        given = [each for name, score in (sample.get("scores") or {}).items() for each in _values(name, score)]
        scores = [_score(name, value, reason, pass_at) for name, value, reason in given if value is not None]
        lacking = [f"Inspect gave no score for `{name}`. {reason}" for name, value, reason in given if value is None]
        usage, messages = list((sample.get("model_usage") or {}).values()), sample.get("messages") or ()
        costs = [each.get("total_cost") for each in usage]
        calls = (call for message in messages for call in message.get("tool_calls") or ())
        trace = Trace(
            output=_completion(sample.get("output") or {}),
            tool_calls=tuple(ToolCall(call["function"], call.get("arguments")) for call in calls),
            steps=sum(message["role"] == "assistant" for message in messages) or None,
            tokens=sum(each["total_tokens"] for each in usage) if usage else None,
            cost_usd=sum(costs) if costs and None not in costs else None,
            latency_ms=sample.get("working_time") and 1000 * sample["working_time"],
            error=(sample.get("error") or {}).get("message"),
        )
        passed = False if trace.error else all(score.passed for score in scores) if scores else None
        mean = sum(score.value for score in scores) / len(scores) if scores and not trace.error else None
        # The score that is missing might have failed it.
        fields = {"unscored": lacking[0].strip()} if lacking and passed is not False else outcome(passed, mean, pass_at)
        yield Result("", Trial(str(sample["id"]), 0, sample.get("input"), trace, scores=tuple(scores), **fields))


def _completion(output: Any) -> Any:
    """Older logs have only the choices. A message's parts other than text, such as reasoning, are not its answer."""
    if output.get("completion") or not output.get("choices"):
        return output.get("completion")
    content = output["choices"][0]["message"]["content"]
    return (
        content if isinstance(content, str) else "\n".join(each["text"] for each in content if each["type"] == "text")
    )


def _values(name: str, score: Any) -> Iterator[tuple[str, Any, str]]:
    value, reason = score["value"], shorten(score.get("explanation") or "", 600)
    for key, each in value.items() if isinstance(value, dict) else [(None, value)]:
        yield name if key is None else f"{name}.{key}", each, reason


def _score(name: str, value: Any, reason: str, pass_at: float) -> Score:
    number = value
    if isinstance(value, str):
        number = _INSPECT_GRADES.get(value, _INSPECT_GRADES.get(value.lower(), parsed(value, value)))
    share = _share(number, f"the score `{name}`")
    # Inspect's "partly correct" is not a pass.
    return Score(name, share, share >= pass_at and value != "P", reason)
