import http.client
import json
import re
from urllib.parse import urlsplit

import pytest
from postgres import postgres_server

from agentlens.core.records import Facts, Mode, Spend, Trace

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

MARKUP = "<blink>a&b #1/</title></select></script>"
PAGES = ("", "history", "cases", "models", "spend")


def passing(count, trials=8, **trace):
    return {f"c{n}": [Trace("ok" if n < count else "wrong", **trace)] * trials for n in range(4)}


def test_compare_after_the_demo_sets_the_base_against_the_candidate(page, viewing, project):
    assert project.agentlens("demo", "--keep", "demo").code == 0
    with viewing(project.root / "demo") as address:
        page.goto(address)
        expect(page.locator("tbody .outcome")).to_contain_text(
            [re.compile(r"failed.*3 cases broke", re.S), "base of #1"]
        )
        page.click("button:text-is('Compare')")
        expect(page.locator("h1")).to_contain_text("3 cases broke")
        expect(page.locator(".sides .card")).to_contain_text([re.compile(r"Baseline.*#2", re.S), "#1"])
        expect(page.locator(".detail .chips")).to_contain_text(["Baseline✓", "Candidate✗"])
        page.click(".sides >> text=Swap")
        expect(page.locator(".sides .card")).to_contain_text(["#1", "#2"])
        expect(page.locator("[data-group=improved]")).to_be_visible()
        page.goto(address)
        page.click(".swap")
        expect(page.locator("[name=candidate] :checked")).to_contain_text("#2 (base of #1)")


def test_a_branchs_run_is_found_and_each_run_says_what_it_ran(page, viewer, record, store):
    page.goto(viewer)
    expect(page.locator("main")).to_contain_text("Nothing is stored yet")
    run = {"branch": "fix/refunds", "subject": "Round refunds down", "created_at": "2027-01-02T20:30:00+00:00"}
    store.save_report(record(passing(3), **run), {"exit_code": 1, "summary": "Failed: 1 case broke.", "spent_usd": 1.5})
    outage = record(passing(4) | {f"c{n}": [Trace(fault="down")] for n in (1, 2, 3)})
    store.save_report(outage, {"exit_code": 3, "summary": "No verdict."})
    record({case: traces * (case == "c0") for case, traces in passing(4, 2).items()}, role="recheck")
    page.reload()
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text(["1 of 4 cases 2 of 2 trials", "no verdict 1 of 4 cases 8 of 8 trials", "75.0%"])
    assert "100.0%" not in page.inner_text("main")
    page.fill("[name=q]", "FIX/ref")
    page.press("[name=q]", "Enter")
    facts = "Round refunds down #1 fix/refunds run failed 1 case broke. 4 cases 75.0% $1.50 3 Jan 2027, 05:30"
    expect(rows).to_have_text([facts], use_inner_text=True)
    expect(page.locator("[name=baseline] option")).to_have_count(3)


def test_history_has_only_mains_own_runs_and_a_fall_is_one_click_from_its_cases(page, viewer, record, project):
    def pass_rates():
        page.goto(f"{viewer}history?suite=shop")
        return [text.split()[0] for text in page.locator("#pass-rate circle title").all_text_contents()]

    first = project.commit()
    project.git("switch", "-c", "feature")
    record(passing(1), commit=project.commit({"a": "half done"}), name="baseline-elsewhere")
    assert pass_rates() == ["25.0%"]
    project.commit({"a": "done"})
    project.git("switch", "main")
    project.git("merge", "--no-ff", "-m", "Merge the feature", "feature")
    merged = project.git("rev-parse", "HEAD^{tree}")
    last = project.commit({"a": "broken"})
    record(passing(3), commit=last, role="run")
    record(passing(4), commit=first, role="run")
    record(passing(4), commit="0" * 40, tree=merged, role="candidate")
    others = {"model_override": "tiny"}, {"settings": "another env file"}, {"complete": False}, {"sound": False}
    for other in (*others, {"dirty": True, "changes": "some"}, {"role": "", "suite_path": "ranked.yaml"}):
        record(passing(0), **{"commit": last, "role": "run", "model": "other", **other})
    assert pass_rates() == ["100.0%", "100.0%", "75.0%"]
    expect(page.locator("#falls tbody tr")).to_contain_text([re.compile(r"c3\s*−25.0 pts\s*1 still failing")])
    page.click(f"#pass-rate .fall :text('at {last[:8]}') >> visible=true")
    expect(page.locator("#broken [data-case]")).to_have_text(["c3"])
    expect(page.locator(".output")).to_have_text(["ok", "wrong"])


def test_flaky_cases_are_ranked_over_all_runs_of_the_same_code(page, viewer, record, project, db):
    commit = project.commit()
    for n in range(12):
        record({"coin": ["wrong" if n % 2 else "ok"], "dead": ["wrong"], "good": ["ok"]}, commit=commit)
    record({"good": ["ok", "wrong"]}, commit=commit, model="tiny", model_override="tiny")
    record({"coin": ["wrong"], "once": ["ok", "wrong"], "dead": ["wrong"], "good": ["ok"]}, commit=project.commit())
    page.goto(f"{viewer}cases?suite=shop")
    expect(page.locator("#flaky tbody tr")).to_contain_text(["coin 6 of 12", "once 1 of 2"])
    expect(page.locator("#flaky tbody tr")).to_have_count(2)
    expect(page.locator("#unprotected tbody th")).to_have_text(["dead"])
    page.click("#flaky >> text=coin")
    expect(page.locator(".lead")).to_have_text("It passed 6 of 13 trials in 13 runs.")
    expect(page.locator(".output")).to_have_text(["wrong"])
    page.click("#runs tr:last-child a")
    expect(page.locator(".output")).to_have_text(["ok"])


def test_models_are_plotted_by_cost_and_spend_outlives_the_experiments(page, viewer, record, project, db):
    commit = project.commit()
    for model, count, cost in (("large", 4, 0.1), ("wasteful", 2, 0.5), ("small", 3, 0.001)):
        spent = Facts(spend=Spend(32, 32 * cost))
        record(passing(count, cost_usd=cost), commit=commit, model=model, role="candidate", branch=model, facts=spent)
    page.goto(f"{viewer}models?suite=shop")
    expect(page.locator(".lead")).to_contain_text("large ranks first, passing 100.0% at $0.100 a trial. small costs")
    expect(page.locator("#value .label")).to_have_text(["small", "large", "wasteful"])
    expect(page.locator("#value .beaten .label")).to_have_text(["wasteful"])
    small, large, wasteful = (dot.bounding_box() for dot in page.locator("#value circle").all())
    assert small["x"] < large["x"] < wasteful["x"] and large["y"] < small["y"] < wasteful["y"]
    assert "Removed 2" in project.agentlens("experiments", "prune", "--keep", 1, "--older-than", 0, "--db", db).stdout
    page.click("nav >> text=Spend")
    expect(page.locator("dd")).to_have_text(["$19.23", "$19.23", "$6.41", "$0.00"])
    expect(page.locator("#by-branch tbody th")).to_have_text(["wasteful", "large", "small"])


def test_on_a_phone_no_page_is_too_wide_and_names_stay_text(page, viewer, record, project):
    name, commit = MARKUP + "x" * 200, project.commit()
    texts = {"name": name, "suite": name, "branch": name, "subject": name, "tags": lambda case: (name,)}

    def run(outputs, **more):
        cases = {f"{name}{n}": [Trace(f"{name} {it}", cost_usd=0.1) for it in each] for n, each in enumerate(outputs)}
        return record(cases, **{"commit": commit, "model": name, "facts": Facts(spend=Spend(1, 1.0)), **texts, **more})

    run([["ok"] * 8, ["ok", "wrong"]], model="other", model_override="other")
    base = run([["ok"] * 8, ["ok", "wrong"]])
    run([["wrong"] * 8, ["ok", "wrong"]], commit=project.commit())
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(viewer)
    addresses = page.locator("nav a").evaluate_all("all => all.map(it => it.href)")
    page.goto(f"{viewer}compare?baseline={base.id}&candidate=3")
    addresses += [page.locator(".aside").evaluate("it => it.href"), page.url]
    hidden = """() => [...document.querySelectorAll('main :is(td, th, button, select, .text)')]
        .filter(it => it.checkVisibility() && it.getBoundingClientRect().right > 390).map(it => it.outerHTML)"""
    for address in addresses:
        assert page.goto(address).ok
        if "/compare" in address:
            expect(page.locator(".output")).to_have_text([f"{name} ok", f"{name} wrong"])
            expect(page.locator("tr.case .after").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 390, address
        assert (page.evaluate(hidden), page.locator("blink").count()) == ([], 0), address


@pytest.fixture
def db(request, tmp_path):
    if getattr(request, "param", None) == "postgres":
        with postgres_server() as address:
            yield address
    else:
        yield str(tmp_path / "store.db")


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_every_page_and_a_mark_work_on_postgresql(page, printed_address, viewer, record, store, project):
    base = record(passing(4, cost_usd=0.1), commit=project.commit(), model="a")
    paired = Facts(mode=Mode.PAIRED, spend=Spend(8, 1.0))
    record(passing(3, cost_usd=0.2), commit=project.commit(), model="b", paired_with=base.id, facts=paired)
    for path, words in zip(
        PAGES, ("base of #2", "1 still failing", "1 unprotected", "ranks first", "$1.00"), strict=True
    ):
        page.goto(f"{viewer}{path}?suite=shop")
        expect(page.locator("main")).to_contain_text(words)
    page.goto(printed_address)
    page.click("button:text-is('Compare')")
    for label in ("Right", "Wrong"):
        page.locator(".marking").last.get_by_text(label).click()
        expect(page.locator(".marking [aria-pressed=true]")).to_have_text([label])
    page.click(".aside")
    expect(page.locator("#trials .marking [aria-pressed=true]")).to_have_text(["Wrong"])
    assert [(mark.trial.case, mark.should_pass) for mark in store.marks("shop").all()] == [("c3", True)]


def test_it_answers_only_by_a_local_name_writes_only_with_its_token_and_explains_what_is_missing(
    printed_address, record, store, project, db
):
    address = urlsplit(printed_address)

    def ask(path, method="GET", body=None, **headers):
        connection = http.client.HTTPConnection(address.hostname, address.port)
        connection.request(method, path, body, headers)
        with connection.getresponse() as response:
            answer = response.status, response.read().decode()
        connection.close()
        return answer

    record(passing(4), complete=False)
    token = address.query.removeprefix("token=")
    assert ask("/", Host=f"localhost:{address.port}")[0] == 200
    for path in ("/experiments/1", "/case?suite=shop&case=c1", *(f"/{each}?suite=shop" for each in PAGES)):
        status, text = ask(path)
        assert (status, token in text) == (200, False), path
    assert ask("/", Host="localhost.example.com")[0] == 403
    assert ask("/", "POST")[0] == 405
    for path, status, words in (
        ("/experiments/9", 404, "There is no experiment"),
        ("/compare", 404, "Choose a baseline"),
        ("/compare?baseline=1&candidate=1", 409, "stopped before every case"),
        ("/history?suite=other", 404, "No experiment of the suite"),
        ("/case?suite=shop&case=gone", 404, "renamed or removed"),
        ("/trials?candidate=1&at=4", 404, "no such case"),
        ("/?from=-1", 404, "not a number"),
        ("/nowhere", 404, "no such page"),
    ):
        code, text = ask(path)
        assert (code, words in text) == (status, True), path

    mark = {"experiment": 1, "case": "c0", "repetition": 0, "check": "right", "should_pass": False}
    allowed = {"Authorization": f"Bearer {token}"}
    strangers = allowed | {"Origin": "http://example.com"}, allowed | {"Host": "example.com"}
    for headers in ({}, {"Authorization": "Bearer é"}, *strangers):
        assert ask("/marks", "POST", json.dumps(mark), **headers)[0] == 403
    for body in ("{", json.dumps(mark | {"check": "other"}), json.dumps(mark | {"repetition": 9})):
        assert ask("/marks", "POST", body, **allowed)[0] == 404
    assert not store.marks("shop").all()
    assert ask("/marks", "POST", json.dumps(mark), **allowed)[0] == 200 and len(store.marks("shop").all()) == 1
    taken = project.agentlens("view", "--db", db, "--port", address.port)
    assert (taken.code, "another --port" in taken.stderr) == (2, True)
