"""`accept` and the reports for people, at a usual size and at ten times that: python -m benchmarks.reports"""

import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from agentlens.commands.accept import accept
from agentlens.core.gates import USUAL_GATES, Gates
from agentlens.core.metrics import summarize
from agentlens.core.records import CaseRecord, Experiment, Mode, Score, ToolCall, Trace, Trial
from agentlens.report import json_file, markdown, terminal
from agentlens.stats.comparison import Comparison
from agentlens.stats.observations import Observations
from agentlens.verdict.decide import decide

_REPETITIONS = 4


def _trial(number: int, repetition: int, passed: bool) -> Trial:
    trace = Trace(output=f"{passed}", tool_calls=(ToolCall(f"tool{number % 7}", {"id": number}, {"ok": passed}),))
    score = Score("right", float(passed), passed, "no")
    return Trial(f"c{number}", repetition, "Why?", trace, passed, score.value, (score,))


def trade(size: int) -> Comparison:
    """A tenth of the cases break, and a fifth are fixed."""
    experiment = Experiment(name="run", suite="shop", screening=1)
    base, candidate = Observations(experiment, size), Observations(experiment, size)
    for side, failing in ((base, (1, 2)), (candidate, (0,))):
        for number in range(size):
            for at in range(_REPETITIONS):
                passed = number % 10 not in failing
                side.add(number, at, passed, summarize(_trial(number, at, passed)))
    return Comparison(
        mode=Mode.PAIRED,
        cases=[CaseRecord(f"c{number}") for number in range(size)],
        gates=Gates(gates=USUAL_GATES, file="gates.yaml"),
        candidate=candidate,
        base=base,
        examples={f"c{n}": (_trial(n, 0, True), _trial(n, 0, False)) for n in range(0, size, 10)[:300]},
    )


def _accept() -> None:
    Path("gates.yaml").write_text("case_regressions: {max: 0}\n")
    assert accept("meant", (), None, None, Path("report.json"), "").added


def _least_seconds(job: Callable[[], object]) -> float:
    """Of this process's CPU."""
    times = []
    for _ in range(3):
        began = time.process_time()
        job()
        times.append(time.process_time() - began)
    return min(times)


def measure(size: int) -> dict[str, float]:
    comparison = trade(size)
    verdict = decide(comparison)
    jobs: dict[str, Callable[[], object]] = {
        "verdict": partial(decide, comparison),
        "comment": partial(markdown.render, verdict),
        "terminal": partial(terminal.render, verdict),
        "accept": _accept,
    }
    with TemporaryDirectory() as folder, chdir(folder):
        Path("report.json").write_text(json_file.render(verdict))
        return {name: _least_seconds(job) for name, job in jobs.items()}


if __name__ == "__main__":
    sizes = (100, 1000, 10_000)
    results = list(map(measure, sizes))
    print("cases", *sizes, sep="\t")
    for name in results[0]:
        print(name, *(f"{1000 * each[name]:.0f} ms" for each in results), sep="\t")
