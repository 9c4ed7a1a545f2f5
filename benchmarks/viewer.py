"""How the viewer's pages grow with the suite: python -m benchmarks.viewer. See docs/performance.md."""

import random
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright

from agentlens.commands.reports import report_of
from agentlens.core.gates import Gates
from agentlens.core.records import CaseRecord, Experiment, Facts, Mode, Score, Spend, ToolCall, Trace, Trial
from agentlens.report import html
from agentlens.store import open_store
from agentlens.store.case_trials import case_trials
from agentlens.store.comparisons import read_comparison
from agentlens.verdict.decide import decide

SIZES, RUNS, REPETITIONS = (100, 1000), 60, 2
_CHECK = RUNS + 3
# Each page's address, and what shows that it is ready.
PAGES = {
    "Runs": ("", "tbody tr"),
    "A check, with a case open": (f"experiments/{_CHECK}", ".detail"),
    "Two runs compared": (f"compare?baseline=1&candidate={_CHECK}", ".detail"),
    "History": ("history?suite=shop", "#pass-rate"),
    "Cases": ("cases?suite=shop", "#flaky"),
    "One case": ("case?suite=shop&case=c0", ".detail"),
    "Models": ("models?suite=shop", "#value"),
    "Spend": ("spend?suite=shop", "dd"),
}


def trials(cases: int, draw: random.Random, broken: int) -> Iterator[Trial]:
    """Of about 3 kB each. One case in ten is flaky."""
    for case in range(cases):
        calls = tuple(ToolCall("look_up", {"order": case}, f"order {case}, item {n}, sent; " * 20) for n in range(5))
        for repetition in range(REPETITIONS):
            passed = case >= broken and (case % 10 < 9 or draw.random() < 0.7)
            trace = Trace(f"answer {case} {passed}", calls, 5, 900, draw.uniform(0.01, 0.02), draw.uniform(800, 900))
            score = Score("right", float(passed), passed, "as expected" if passed else "another answer")
            yield Trial(f"c{case}", repetition, f"question {case}", trace, passed, float(passed), (score,))


def fill(db: str, cases: int) -> None:
    """Baselines of sixty commits, another model on the last, and a check."""
    draw, records = random.Random(0), [CaseRecord(f"c{n}") for n in range(cases)]
    with open_store(db, create=True) as store:

        def add(commit: int, broken: int = 0, **fields: object) -> Experiment:
            known = {"name": f"baseline-{commit}", "model": "large", "facts": Facts(spend=Spend(cases, 1.0))} | fields
            experiment = Experiment(suite="shop", complete=True, commit=f"{commit:040}", **known)
            store.add_whole(experiment, records, trials(cases, draw, broken))
            return experiment

        for commit in range(RUNS):
            add(commit)
        add(RUNS - 1, model="small", model_override="small")
        check = add(RUNS, 3, name="pr", paired_with=add(RUNS - 1, role="base").id, facts=Facts(mode=Mode.PAIRED))
        store.save_report(check, decide(read_comparison(store, check, Gates())))


def seconds_until(page: Page, address: str, ready: str) -> float:
    page.goto("about:blank")
    started = time.perf_counter()
    page.goto(address, timeout=0)
    page.wait_for_selector(ready)
    return time.perf_counter() - started


def seconds_to_search(page: Page) -> float:
    started = time.perf_counter()
    page.fill("#search", "nowhere")
    page.wait_for_selector("#count:text('No case matches')", timeout=0)
    return time.perf_counter() - started


def measure(page: Page, folder: Path, cases: int) -> dict[str, float]:
    db, found = str(folder / f"{cases}.db"), {}
    fill(db, cases)
    command = [sys.executable, "-m", "agentlens", "view", "--port", "0", "--db", db]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            root = re.findall(r"http://[\d.:]+/", viewer.stdout.readline())[0]
            page.goto(f"{root}nowhere")  # The templates are compiled once.
            for name, (path, ready) in PAGES.items():
                found[name] = seconds_until(page, root + path, ready)
                if path.startswith("experiments"):
                    found["Its first search"] = seconds_to_search(page)
            found["History, again"] = seconds_until(page, root + PAGES["History"][0], "#pass-rate")
        finally:
            viewer.terminate()
    with open_store(db) as store:
        started, report = time.perf_counter(), folder / "report.html"
        report.write_text(html.render(report_of(store, store.find("pr")), partial(case_trials, store)), "utf-8")
        found["Writing the report's file"] = time.perf_counter() - started
    found["Opening it"] = seconds_until(page, report.as_uri(), ".detail")
    found["Searching it"] = seconds_to_search(page)
    return found


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        usual, large = (measure(tab, Path(scratch), size) for size in SIZES)
    print(f"| Page | {SIZES[0]:,} cases | {SIZES[1]:,} cases | Ratio |\n|---|--:|--:|--:|")
    for name, seconds in usual.items():
        print(f"| {name} | {seconds:.2f} s | {large[name]:.2f} s | {large[name] / seconds:.1f} |")
