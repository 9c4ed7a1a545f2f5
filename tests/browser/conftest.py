import re
import shutil
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest
from repos import COMMAND, clean_env

from agentlens.core.gates import Gates
from agentlens.core.records import CaseRecord, Experiment, Score, Trace, Trial
from agentlens.report import html
from agentlens.store import open_store
from agentlens.store.case_trials import case_trials
from agentlens.store.comparisons import against, read_comparison
from agentlens.verdict.decide import decide


# Playwright keeps an event loop running, which would break asyncio.run in later modules.
@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    chromium = shutil.which("chromium") or pytest.skip("there is no `chromium` on PATH")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on anything that the page's policy had to block."""
    with browser.new_context(timezone_id="Asia/Tokyo", locale="en-GB") as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
        yield page
        assert not problems


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def store(db):
    with open_store(db, create=True) as opened:
        yield opened


@pytest.fixture
def record(store):
    """Stores an experiment from each case's traces. A trial passes unless its output has "wrong" in it."""
    inputs = {}

    def trial(case, repetition, trace):
        trace = trace if isinstance(trace, Trace) else Trace(output=trace)
        given = inputs.get(case, f"ask {case}")
        if trace.fault:
            return Trial(case, repetition, given, trace, unscored=trace.fault)
        passed = not trace.error and "wrong" not in str(trace.output)
        scores = (Score("right", float(passed), passed, f"got {str(trace.output)[:200]}", judged=True),)
        return Trial(case, repetition, given, trace, passed, float(passed), scores)

    def record(traces, tags=lambda case: (), **facts):
        experiment = Experiment(**{"name": "run", "suite": "shop", "complete": True, **facts})
        trials = (trial(case, *each) for case, made in traces.items() for each in enumerate(made))
        store.add_whole(experiment, [CaseRecord(case, tags=tags(case)) for case in traces], trials)
        return experiment

    record.inputs = inputs
    return record


@pytest.fixture
def report(store, record):
    def report(before, after, gates=None, **more):
        baseline = before and record(before, **more)
        verdict = decide(read_comparison(store, against(store, record(after, **more), baseline), gates or Gates()))
        return html.render(verdict, partial(case_trials, store))

    return report


@pytest.fixture
def visit(page, tmp_path):
    def visit(text, fragment=""):
        path = tmp_path / "report.html"
        path.write_text(text, encoding="utf-8")
        page.goto("about:blank")
        page.goto(path.as_uri() + fragment)
        return path

    return visit


@pytest.fixture
def viewing():
    """Starts `agentlens view`, and gives the address that it prints."""

    @contextmanager
    def viewing(folder, *options):
        command = [*COMMAND, "view", "--port", "0", *options]
        with subprocess.Popen(command, cwd=folder, env=clean_env(), stdout=subprocess.PIPE, text=True) as server:
            try:
                yield re.search(r"http://127\.0\.0\.1:\d+/\?token=\S+", server.stdout.readline())[0]
            finally:
                server.terminate()

    return viewing


@pytest.fixture
def printed_address(viewing, project, db, store):
    with viewing(project.root, "--db", db) as address:
        yield address


@pytest.fixture
def viewer(printed_address):
    """Without the token."""
    return printed_address.partition("?")[0]
