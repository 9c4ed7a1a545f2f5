"""What `check` takes from the store, through the real command and a loopback model."""

import json

import pytest
import shops
from shops import CHECK

CASES = 12
# A busy machine would otherwise have its slowness looked into, which costs calls.
GATES = shops.GATES + "\nmargins: {latency_ms: {absolute: 60000}}"
APP = """
import json, os, urllib.request

PROMPT = "Answer."

def lookup(order):
    return f"found {order}"

def ask(messages):
    body = json.dumps({"model": "gpt-4.1-mini", "messages": messages}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

def run(order):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": order}]
    messages.append({"role": "assistant", "content": ask(messages)})
    reply = ask([*messages, {"role": "user", "content": lookup(order)}])
    return reply
"""


class Shop:
    def __init__(self, project, model):
        self.project, self.model = project, model
        cases = [{"id": f"c{n}", "input": f"c{n}", "expected": f"FOUND C{n}"} for n in range(CASES)]
        suite = f"agent: app:run\ndefaults: {{evaluators: [exact_match]}}\ncases: {json.dumps(cases)}"
        project.commit({"app.py": APP, "suite.yaml": suite, "gates.yaml": GATES})

    def paying(self, *arguments):
        """The result, and the model calls that it took."""
        before = len(self.model.requests)
        return self.project.agentlens(*arguments, env=self.model.env), len(self.model.requests) - before

    def check(self, old="", new="", *more):
        self.project.replace("app.py", old, new)
        return self.paying(*CHECK, *more)


@pytest.fixture
def shop(project, model):
    shop = Shop(project, model)
    shop.paying("run", "suite.yaml", "--repetitions", "2")
    project.git("checkout", "-b", "change")
    return shop


def test_a_change_pays_only_for_the_requests_that_it_alters(shop):
    refactor, calls = shop.check("reply", "answer")
    assert (refactor.code, calls) == (0, 0), refactor.output
    assert refactor.report["reused"]["stored_trials"] == 2 * CASES and "24 stored trials remembered" in refactor.stdout
    tool, calls = shop.check('f"found {order}"', 'f"Found {order}" if order == "c1" else f"found {order}"')
    assert (tool.code, calls) == (0, 1)
    prompt, calls = shop.check("Answer.", "Answer!")
    assert (prompt.code, calls) == (0, 2 * CASES)
    assert any("stopped fitting in 12 cases" in note and "!" in note for note in prompt.report["notes"])
    fresh, calls = shop.check("", "", "--fresh")
    assert (fresh.code, calls, fresh.report["reused"]["oldest"]) == (0, 4 * CASES, None)


def test_a_break_after_the_last_model_call_shows_in_a_replay_and_rests_on_live_pairs(shop):
    result, calls = shop.check("return reply", 'return "" if order == "c3" else reply')
    assert (result.code, result.cases("regressed")) == (1, ["c3"]) and 8 <= calls <= 24


def test_a_verdict_is_final_for_its_code_whatever_the_commit_or_the_gates(shop):
    first, _ = shop.check('f"found {order}"', '"lost" if order == "c3" else f"found {order}"')
    shop.project.commit()
    again, calls = shop.check()
    assert (first.code, again.code, calls, again.report["trials"]) == (1, 1, 0, 0)
    assert again.report["cases"] == first.report["cases"] and "was checked before" in again.stdout
    shop.project.write({"gates.yaml": GATES + "\naccept: [{case: c3, reason: on purpose}]"})
    accepted, calls = shop.check()
    assert (accepted.code, calls) == (0, 0)
    sides = (word for side in ("candidate", "baseline") for word in (f"--{side}", first.report[side]["id"]))
    stored = shop.project.agentlens("compare", *sides)
    assert stored.report["cases"] == first.report["cases"]


def test_a_squash_merge_and_a_commit_of_docs_lose_nothing(shop):
    shop.check("Answer.", "Answer!")
    shop.project.git("checkout", "main")
    shop.project.commit()
    shop.project.commit({"README.md": "A shop."})
    shop.project.git("checkout", "-b", "next")
    result, calls = shop.check("reply", "answer")
    assert (result.code, calls, result.report["reused"]["stored_trials"]) == (0, 0, 3 * CASES)


def test_a_case_that_main_has_mended_since_is_guarded_again(project, model):
    shop, fault = Shop(project, model), ('f"found {order}"', '"lost" if order == "c3" else f"found {order}"')
    project.replace("app.py", *fault)
    project.commit()
    shop.paying("run", "suite.yaml", "--repetitions", "3")
    project.replace("app.py", *reversed(fault))
    project.commit()
    assert shop.check(*fault)[0].cases("regressed") == ["c3"]


def test_memory_of_an_outage_excuses_nothing(project, model):
    shop, reply = Shop(project, model), model.reply
    model.reply = lambda text, request: f"no {text}"
    shop.paying("run", "suite.yaml", "--repetitions", "3")
    model.reply = reply
    project.replace("app.py", "Answer.", "Answer!")
    assert shop.check("return reply", 'return "" if order == "c3" else reply')[0].cases("regressed") == ["c3"]


def test_a_provider_that_fails_now_is_no_pass_and_is_not_remembered(shop):
    shop.model.trouble = lambda request: (404, {"error": {"message": "the model is retired"}})
    assert shop.check("Answer.", "Answer!")[0].code == 3
    shop.model.trouble = lambda request: None
    assert shop.check()[0].code == 0


def test_another_model_or_variable_is_not_the_same_check(shop):
    shop.check("reply", "answer")
    other, calls = shop.check("", "", "--model", "gpt-4.1")
    assert other.report["reused"]["stored_trials"] == 0 and calls >= 2 * CASES
    with_variable = shop.project.agentlens(*CHECK, env=shop.model.env | {"TONE": "curt"})
    assert with_variable.report["reused"]["same_as"] is None


@pytest.mark.parametrize("options", [(), ("--fresh",)])
def test_a_bug_that_breaks_every_case_costs_at_most_six_runs_a_case(shop, options):
    result, _ = shop.check("found", "lost", *options)
    assert len(result.cases("regressed")) == CASES and result.report["trials"] <= 6 * CASES


def test_a_dry_run_knows_of_memory(shop):
    assert "at least 12 agent runs" in shop.paying(*CHECK, "--dry-run")[0].stdout
    assert "at least 24 agent runs" in shop.paying(*CHECK, "--dry-run", "--fresh")[0].stdout


def test_a_machine_that_was_slow_while_the_candidate_ran_alone_blocks_nothing(project, tmp_path):
    is_slow = f"os.path.exists('{tmp_path}/slow') and not os.path.exists('{tmp_path}/base')"
    nap = f"import os, time; time.sleep(0.4 * ({is_slow}))"
    shops.start(
        project, {"bot.py": f"open('{tmp_path}/base', 'w')\n" + shops.agent(nap)}, extra=f"shared_files: [{tmp_path}]"
    )
    project.agentlens("run", "suite.yaml")
    (tmp_path / "base").unlink()
    (tmp_path / "slow").touch()
    project.replace("bot.py", f"open('{tmp_path}/base', 'w')", "")
    result = project.agentlens(*CHECK)
    assert result.code == 0 and result.report["trials"] >= 4 * 12, result.output


@pytest.mark.parametrize("swallows", [False, True])
@pytest.mark.parametrize("calls", [8, 2 * CASES])
def test_a_spend_cap_hides_no_break(shop, swallows, calls):
    if swallows:
        polite = "\nanswer = run\ndef run(order):\n    try: return answer(order)\n    except OSError: return 'Sorry'\n"
        shop.project.commit({"app.py": APP + polite})
    limit = len(shop.model.requests) + calls
    refusal = 400, {"error": {"message": "You have had your share."}}
    shop.model.trouble = lambda request: refusal if len(shop.model.requests) > limit else None
    shop.project.replace("app.py", "Answer.", "Answer!")
    result, _ = shop.check("return reply", 'return "" if order == "c11" else reply')
    assert result.code in (1, 3), result.output


def test_a_push_that_leaves_a_break_as_it_was_is_blocked_by_the_pairs_of_the_last(shop):
    shop.check('f"found {order}"', '"lost" if order == "c3" else f"found {order}"')
    for old, new in (("reply", "answer"), ("answer", "said")):
        shop.project.commit()
        result, calls = shop.check(old, new)
        assert (result.code, result.cases("regressed"), calls) == (1, ["c3"], 0), result.output
        assert any("were not run again" in note for note in result.report["notes"])
    otherwise_broken, calls = shop.check('"lost"', '"gone"')
    assert otherwise_broken.cases("regressed") == ["c3"] and calls >= 8
    assert shop.check('"gone" if order == "c3" else ', "")[0].code == 0


def test_one_lucky_pass_does_not_clear_the_case_that_broke_on_the_last_push(shop):
    reply, asked = shop.model.reply, []

    def right_only_once(text, request):
        if text == "found c3" and "Be brief" in json.dumps(request):
            asked.append(text)
            return reply(text, request) if len(asked) == 1 else "No."
        return reply(text, request)

    shop.check('f"found {order}"', '"lost" if order == "c3" else f"found {order}"')
    shop.model.reply = right_only_once
    shop.project.replace("app.py", '"lost" if order == "c3" else ', "")
    assert shop.check("Answer.", "Be brief.")[0].cases("regressed") == ["c3"]


def test_a_failure_that_the_last_push_put_down_to_noise_is_not_paid_for_again(shop):
    reply, slips = shop.model.reply, ["No."]
    shop.model.reply = lambda text, request: slips.pop() if text == "found c3" and slips else reply(text, request)
    noisy, calls = shop.check("Answer.", "Answer!")
    assert noisy.code == 0 and calls > 2 * CASES
    refactor, calls = shop.check("reply", "answer")
    assert (refactor.code, calls) == (0, 0)
    assert shop.check("return answer", 'return "" if order == "c3" else answer')[0].cases("regressed") == ["c3"]
