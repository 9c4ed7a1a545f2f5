import http.client
import re
import signal
import subprocess
from urllib.parse import urlsplit

import pytest
from repos import COMMAND, clean_env

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

MARKUP = "<blink>a&b #1/</title></select>"


@pytest.fixture
def viewer(project, db, store):
    command = [*COMMAND, "view", "--port", "0", "--db", db]
    with subprocess.Popen(command, cwd=project.root, env=clean_env(), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
        finally:
            server.send_signal(signal.SIGTERM)


def passing(count):
    return {f"c{n}": ["ok" if n < count else "wrong"] * 8 for n in range(4)}


def test_any_two_experiments_can_be_compared_and_names_stay_text(page, viewer, record, store):
    page.goto(viewer)
    expect(page.locator("main")).to_contain_text("Nothing is stored yet")
    for count in (4, 3, 2):
        record(passing(count), name=f"{MARKUP}{count}", suite=MARKUP)
    page.reload()
    expect(page.locator("tbody tr")).to_contain_text(["50.0%", "75.0%", "100.0%"])
    expect(page.locator("tbody a").first).to_have_text(f"{MARKUP}2")
    page.select_option("[name=baseline]", "1")
    page.select_option("[name=candidate]", "2")
    page.click("text=Compare")
    expect(page.locator("tr.case", has_text="regressed").locator(".opener")).to_have_text(["c3"])
    expect(page.locator(".output")).to_have_text(["ok", "wrong"])
    page.click("nav >> text=History")
    expect(page.locator("h1")).to_have_text(f"History of {MARKUP}")
    assert len(store.experiments()) == 3


def test_history_follows_the_default_branch_and_finds_flaky_cases(page, viewer, record, project):
    def pass_rates():
        page.goto(f"{viewer}history?suite=shop")
        points = page.locator("figure", has_text="pass_rate").locator("title")
        return [text.split()[0] for text in points.all_text_contents()]

    older, newer = project.commit(), project.commit()
    project.git("switch", "-c", "feature")
    record(passing(1), commit=project.commit(), name="baseline-elsewhere")
    assert pass_rates() == ["25.0%"]
    record(passing(3), commit=newer)
    record(passing(4), commit=older)
    record(passing(0), commit=newer, complete=False)
    record(passing(4) | {"c1": ["ok"] * 7 + ["wrong"], "c2": ["ok", "wrong"] * 4}, commit=newer, dirty=True)
    assert pass_rates() == ["100.0%", "75.0%"]
    expect(page.locator("#flaky tbody th")).to_have_text(["c2", "c1"])
    page.click("#flaky >> text=4/8")
    expect(page.locator(".detail")).to_contain_text("ask c2")


def test_it_answers_only_reads_by_a_local_name_and_explains_what_is_missing(viewer, record, project, db):
    address = urlsplit(viewer)

    def ask(path, method="GET", host=address.netloc):
        connection = http.client.HTTPConnection(address.hostname, address.port)
        connection.request(method, path, headers={"Host": host})
        with connection.getresponse() as response:
            answer = response.status, response.read().decode()
        connection.close()
        return answer

    record(passing(4), complete=False)
    assert ask("/", host=f"localhost:{address.port}")[0] == ask("/experiments/1")[0] == 200
    assert ask("/", host="localhost.example.com")[0] == 403
    assert ask("/", "POST")[0] == 405
    for path, status, words in (
        ("/experiments/9", 404, "There is no experiment"),
        ("/compare", 404, "Choose a baseline"),
        ("/compare?baseline=1&candidate=1", 409, "stopped before every case"),
        ("/history?suite=other", 404, "No experiment of the suite"),
        ("/nowhere", 404, "no such page"),
    ):
        code, text = ask(path)
        assert (code, words in text) == (status, True), path
    taken = project.agentlens("view", "--db", db, "--port", address.port)
    assert (taken.code, "another --port" in taken.stderr) == (2, True)
