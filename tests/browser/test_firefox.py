"""The main paths in Firefox. Playwright drives only its own build of it, so Selenium drives this one."""

import shutil

import pytest
from postgres import TOOLS

from agentlens.core.records import ToolCall, Trace

webdriver = pytest.importorskip("selenium.webdriver", reason="Selenium is not installed")
WebDriverWait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait


@pytest.fixture
def firefox():
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    driver = shutil.which("geckodriver", path=TOOLS) or shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("Firefox or geckodriver is not installed; .ci/run installs them")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("--headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as started:
        started.implicitly_wait(20)
        yield started


def test_the_report_and_the_viewer(firefox, report, printed_address, viewer, store, project, tmp_path):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def expect(selector, *texts):
        def shown():
            script = "return [...document.querySelectorAll(arguments[0])].map(it => it.textContent)"
            return tuple(firefox.execute_script(script, selector))

        WebDriverWait(firefox, 20, 0.05).until(lambda _: shown() == texts, f"{selector} never showed {texts}")

    same = {"other": [Trace("ok", (ToolCall("look_up"),))]}
    before, after = (same | {"a": [text] * 8} for text in ("ご注文は明日届きます ok", "ご注文は来週届きます wrong"))
    path = tmp_path / "report.html"
    path.write_text(report(before, after, commit=project.commit()), encoding="utf-8")
    firefox.get(path.as_uri())
    expect(".output ins", "来週", "wrong")
    find("#search").send_keys("look_up")
    expect(".opener", "other")

    firefox.get(printed_address)
    assert "T" not in find("time").text
    find(".compare .primary").click()
    expect(".output del", "明日", "ok")
    find(".marking button").click()
    expect(".marking [aria-pressed=true]", "Right")
    assert len(store.marks("shop").all()) == 1
    find(".aside").click()
    expect("h1", "a")
    firefox.get(f"{viewer}history?suite=shop")
    expect("#pass-rate .tick", "50.0%", "75.0%", "100.0%")
    assert find("#pass-rate circle").rect["x"] > find("#pass-rate .tick").rect["x"]
