import shutil

import pytest

from agentlens.core.records import CaseRecord, Experiment, Score, Trace, Trial
from agentlens.store import open_store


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
    with browser.new_context() as context:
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

    def trial(case, repetition, trace):
        trace = trace if isinstance(trace, Trace) else Trace(output=trace)
        passed = not trace.error and "wrong" not in trace.output
        scores = (Score("right", float(passed), passed, f"got {trace.output}"),)
        return Trial(case, repetition, f"ask {case}", trace, passed, float(passed), scores)

    def record(traces, tags=lambda case: (), **facts):
        experiment = Experiment(**{"name": "run", "suite": "shop", "complete": True, **facts})
        trials = (trial(case, *each) for case, made in traces.items() for each in enumerate(made))
        store.add_whole(experiment, [CaseRecord(case, tags=tags(case)) for case in traces], trials)
        return experiment

    return record
