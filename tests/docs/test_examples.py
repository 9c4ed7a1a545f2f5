"""Every fenced block of the docs is taken from its page, and run."""

import json
import re
import shutil
import subprocess
import sys
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from textwrap import indent
from urllib.request import urlopen

import jsonschema
import pytest
import yaml
from actions import Actions, needs_act
from clusters import cluster
from docs.examples import BLOCKS, LINES_NOT_RUN, NOT_RUN, ROOT, RUN_ELSEWHERE, RUN_HERE, commands, runs
from docs.reader import AGENT, Shop
from github import PERSONAL, GitHub
from gitlab import GitLab

ECHO = "support.stand_ins:echo"
BROKE = "2 cases broke (`refund`, `refund-old-order`)"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


def cases(**inputs):
    return [{"id": name, "input": given} for name, given in inputs.items()]


def defaults(evaluators):
    return f"defaults:\n  evaluators:\n{indent(evaluators, '    ')}"


def only_case(keys):
    return f"cases:\n  - id: only\n{indent(keys, '    ')}"


def passes(trials):
    return {name: trial.passed for name, trial in trials.items()}


def checks(trial):
    return {score.name: score.passed for score in trial.scores}


def statuses(result):
    return [gate["status"] for gate in result.report["gates"]]


def test_every_block_runs_or_says_why_not():
    for file in Path(__file__).parent.glob("test_*.py"):
        import_module(f"docs.{file.stem}")
    assert set(BLOCKS) == {*RUN_HERE, *RUN_ELSEWHERE, *NOT_RUN}, "give each block a test with `@runs`"
    assert [line for line in LINES_NOT_RUN if line not in "".join(BLOCKS.values())] == []
    for test in RUN_ELSEWHERE.values():
        file, name = test.split("::")
        assert f"def {name}(" in (ROOT / file).read_text()


# README.md


@runs(script="README#agentlens/2")
def test_the_quick_start(shop, script):
    shop.git("rm", "-r", "suites", "gates.yaml")
    shop.commit()
    lines = commands(script.splitlines())
    first = shop.shell("\n".join(lines))
    assert first.code == 0 and "case_regressions max 0 holds" in first.stdout
    assert shop.git("status", "--porcelain") == ""
    shop.replace("suites/starter_agent.py", "{order[1]}", "")
    second = shop.shell(lines[-1])
    assert second.code == 1 and "1 case broke (`refund`)" in second.stdout


@runs(suite="README#agentlens/3")
def test_the_first_suite_sees_the_tools_that_the_model_asks_for(shop, model, suite):
    def ask_for_a_tool(request):
        asked = sum(message["role"] == "tool" for message in request.json["messages"])
        if asked < 2:
            reply = model.chat(request.json | {"stream": False}, "", {"order": "1234"}, 10, 1)
            reply["choices"][0]["message"]["tool_calls"][0] |= {
                "id": f"call_{asked}",
                "function": {"name": ["lookup_order", "issue_refund"][asked], "arguments": "{}"},
            }
            return 200, reply
        return None

    model.trouble = ask_for_a_tool
    shop.git("mv", "-f", "src/support/model_loop.py", AGENT)
    assert checks(shop.run(suite, env=model.env)["refund"]) == {"contains": True, "tool_sequence": True}


# docs/agents.md


@runs(tools="agents#tools", mocks="agents#tools/2")
def test_tools_are_recorded_and_mocked(shop, tools, mocks):
    trace = shop.run(tools + only_case(f"input: order 1\n{mocks}"), agent="support.stand_ins:clerk")["only"].trace
    assert [(call.name, call.error or call.result) for call in trace.tool_calls] == [
        ("lookup_order", "TimeoutError: slow"),
        ("lookup_order", {"status": "shipped"}),
        ("refund", "refunded"),
    ]


@runs(metrics="agents#your-own-metrics")
def test_a_metric_of_ones_own(shop, metrics):
    shop.write({"counting.py": "def run(text): return {'output': text, 'metrics': {'retries': 3}}"})
    assert shop.run(metrics, agent="counting:run", cases=cases(only="x"))["only"].trace.metrics == {"retries": 3}


@runs(suite="agents#a-prompt")
def test_a_prompt_agent(shop, model, suite):
    assert shop.run(suite, env=model.env, cases=cases(only="why?"))["only"].trace.output == "ANSWER THIS: WHY?"
    (sent,) = (request.json for request in model.requests)
    assert sent == {"model": "gpt-5-mini", "max_completion_tokens": 200, "messages": sent["messages"]}


@pytest.mark.skipif(not (shutil.which("node") and shutil.which("bwrap")), reason="needs node and bubblewrap")
@runs(suite="agents#a-command")
def test_a_command_agent(shop, suite):
    assert list(checks(shop.run(suite)["fix-typo"]).values()) == [True] * 3
    shop.replace("agent.js", 'writeFileSync("README.md"', 'writeFileSync("NOTES.md"')
    assert list(checks(shop.run(suite)["fix-typo"]).values()) == [False] * 3


@runs(suite="agents#an-http-service")
def test_an_http_agent(shop, suite):
    trials = shop.run(suite, env={"APP_TOKEN": "token-of-the-app"}, cases=cases(a="hello", b="hello"))
    assert len({re.fullmatch(r"hello in (\S+)", trial.trace.output)[1] for trial in trials.values()}) == 2


@runs(suite="agents#generated-outputs")
def test_generated_outputs(shop, suite):
    trials = shop.run(suite, cases=cases(refund="a", missing="b"))
    assert passes(trials) == {"refund": True, "missing": False}
    assert trials["refund"].trace.output == {"queue": "billing"}


@runs(suite="agents#conversations")
def test_a_conversation(shop, model, suite):
    model.reply = lambda heard, request: "[DONE]" if "office" in heard else "To the office, please."
    trial = shop.run(suite, env=model.env, agent="support.stand_ins:courier")["changes-mind"]
    said = [turn.message for turn in trial.trace.turns]
    assert trial.passed and said == ["Cancel order 1234.", "Wait, keep it.", "To the office, please."]


# docs/ci.md


@needs_act
@runs(workflow="ci#github-actions")
def test_the_github_workflow(shop, workflow):
    shop.require_install()
    # The action's default Python may not be on this machine.
    workflow = re.sub(r"( +)install: ", r"\1python-version: '{}.{}'\n\g<0>".format(*sys.version_info), workflow)
    shop.break_refunds()
    with GitHub(shop.root) as hub:
        assert not Actions(shop, hub).pull_request(workflow, {}).passed
    assert BROKE in hub.comments[0]["body"]


@runs(pipeline="ci#gitlab")
def test_the_gitlab_job(shop, pipeline):
    shop.require_install()
    base = shop.git("rev-parse", "HEAD")
    shop.break_refunds()
    shop.commit()
    job = yaml.safe_load(pipeline)["agentlens"]
    with GitLab() as lab:
        shop.env |= {"GITLAB_CI": "true", "GITLAB_TOKEN": "secret", "CI_API_V4_URL": f"{lab.url}/api/v4"}
        request = {"IID": "7", "PROJECT_ID": "acme/shop", "DIFF_BASE_SHA": base}
        shop.env |= {f"CI_MERGE_REQUEST_{name}": value for name, value in request.items()}
        assert [shop.shell("\n".join(commands(job[part]))).code for part in ("script", "after_script")] == [1, 0]
    assert BROKE in lab.notes[-1]["body"]


@runs(script="ci#other-systems")
def test_another_ci_system_comments_and_keeps_the_exit_code(shop, script):
    shop.git("update-ref", "refs/remotes/origin/main", "HEAD")
    shop.break_refunds()
    shop.commit()
    with GitHub() as hub:
        env = {"TARGET_BRANCH": "main", "COMMENT_TOKEN": PERSONAL, "REPOSITORY": "acme/shop", "PR_NUMBER": "7"}
        assert shop.shell(script, GITHUB_API_URL=hub.api, **env).code == 1
    assert BROKE in hub.comments[0]["body"]


# docs/commands.md


@runs(script="commands#experiments")
def test_comparing_with_the_marked_baseline(shop, script):
    before, *after = script.splitlines()
    assert shop.shell(before).code == 0
    shop.break_refunds()
    assert "refund  unconfirmed, passed 1/1 → 0/1" in shop.shell("\n".join(after)).stdout


# docs/evaluators.md


@runs(evaluators="evaluators#evaluators")
def test_the_forms_of_an_evaluator(shop, evaluators):
    ticket = {"ticket": {"queue": "billing"}, "reply": "Order 1234 is refunded"}
    rows = cases(right=ticket, only_label=ticket | {"reply": "sorry"})
    trials = shop.run(
        f"defaults:\n{indent(evaluators, '  ')}", agent=ECHO, cases=[row | {"expected": ticket} for row in rows]
    )
    assert {name: trial.score for name, trial in trials.items()} == {"right": 1, "only_label": 2 / 5}


@runs(evaluator="evaluators#tool-calls", reasons="evaluators#tool-calls/2")
def test_tool_calls_and_their_reasons(shop, evaluator, reasons):
    def refund(amount):
        return {"name": "issue_refund", "arguments": {"order": 1, "amount": amount}}

    calls = {
        "right": ["lookup_order", "check_return", refund(59)],
        "forbidden": ["lookup_order", refund(59), "delete_order"],
        "wrong_amount": ["lookup_order", "check_return", refund(95)],
        "missing": ["lookup_order", "check_return"],
    }
    runs_of_the_agent = {name: {"output": "", "tool_calls": each} for name, each in calls.items()}
    trials = shop.run(defaults(evaluator), agent=ECHO, cases=cases(**runs_of_the_agent))
    assert (trials["right"].score, trials["forbidden"].score) == (1, 0)
    assert [trials[name].scores[0].reason for name in ("wrong_amount", "missing")] == reasons.splitlines()


@runs(judge="evaluators#judges")
def test_the_suites_judge_and_a_checks_own(shop, model, judge):
    model.reply = lambda text, request: json.dumps({"pass": request["model"] == "gpt-5-mini"})
    evaluators = "- {judge: Is polite}\n- {judge: {criteria: Is polite, model: openai:gpt-5}}\n"
    trial = shop.run(judge + defaults(evaluators), env=model.env, agent=ECHO, cases=cases(only="Hello"))["only"]
    assert checks(trial) == {"judge": True, "judge_2": False}


@runs(evaluator="evaluators#your-own-function", module="evaluators#your-own-function/2")
def test_your_own_function(shop, evaluator, module):
    shop.write({"checks.py": module})
    trials = shop.run(defaults(evaluator), agent=ECHO, cases=cases(brief="word " * 50, long="word " * 51))
    assert passes(trials) == {"brief": True, "long": False} and "too long" in trials["long"].scores[0].reason


@runs(entry_point="evaluators#a-plugin", module="evaluators#a-plugin/2")
def test_a_plugin(shop, entry_point, module):
    project = shop.read("pyproject.toml").partition("[tool.")[0].replace('"shop"', '"wordy"')
    shop.write({"plugin/pyproject.toml": project + entry_point, "plugin/wordy.py": module})
    site = shop.root.parent / "site"
    assert shop.shell(f"uv pip install --python {sys.executable} --target {site} ./plugin").code == 0
    rows = cases(brief="one two", long="one two three")
    trials = shop.run(defaults("- {max_words: 2}\n"), env={"PYTHONPATH": str(site)}, agent=ECHO, cases=rows)
    assert passes(trials) == {"brief": True, "long": False}
    assert trials["long"].scores[0].reason == "has 3 words, limit 2"


# docs/experiments.md


@runs(script="experiments#ranking-models-and-prompts")
def test_ranking(shop, model, script):
    model.reply = lambda text, request: "right" if "Think" in text and "claude" in request["model"] else "wrong"
    suite = "agent: {prompt: ../a.md}\nmodel: openai:gpt-5\ncases: [{id: only, input: why, expected: right}]"
    shop.write({"suites/answer.yaml": suite, "a.md": "Guess: {{ input }}", "b.md": "Think: {{ input }}"})
    result = shop.shell(script, **model.env)
    assert result.code == 0 and len(model.requests) == 4
    assert re.search(r"claude-haiku-4-5 b\.md +100\.0%", result.stdout.splitlines()[1])


@runs(script="experiments#finding-the-commit-that-broke-a-case")
def test_bisect(shop, script):
    shop.git("tag", "v1.2")
    shop.commit()
    shop.break_refunds()
    culprit = shop.commit()
    shop.commit()
    assert f"broke at this commit:\n  {culprit}" in shop.shell(script).stdout


@runs(script="drift#drift")
def test_drift(shop, script):
    assert [shop.shell(script).code for _ in range(4)] == [0] * 4
    shop.break_refunds()
    culprit = shop.commit()
    result = shop.shell(script)
    assert result.code == 1 and "2 cases fell (`refund`, `refund-old-order`)" in result.stdout
    assert f"and by {culprit[:12]}" in shop.read("drift.md")


@runs(script="experiments#pytest")
def test_cases_as_pytest_tests(shop, script):
    shop.break_refunds()
    result = shop.shell(script)
    assert "support.yaml::refund - " in result.stdout and "1 failed, 3 deselected" in result.stdout


@runs(program="experiments#python")
def test_the_python_interface(shop, program):
    shop.break_refunds()
    shop.write({"program.py": program})
    assert shop.shell("python program.py").stdout == "False ['refund', 'refund-old-order']\n"


# docs/explore.md


@runs(properties="explore#properties")
def test_explore_holds_the_agent_to_each_property(shop, properties):
    tools = ["shop.api:lookup_order", "shop.api:delete_order"]
    shop.write_suite(properties, agent="support.stand_ins:rash_clerk", tools=tools, cases=cases(only="where is it"))
    result = shop.agentlens("explore", "suite.yaml", "--max-trials", "90")
    broken = set(re.findall(r"failed  (\w+):", result.stdout))
    assert result.code == 1 and broken >= {"tool_sequence", "max_cost_usd", "same_answer"}, result.stdout


@runs(script="explore#generate")
def test_generated_cases_join_the_suite(shop, model, script):
    model.reply = lambda text, request: f"Good day, {sha256(text.encode()).hexdigest()}"
    assert shop.shell(script, **model.env).code == 0
    shop.replace("suites/support.yaml", "Hello}]}\n", "Hello}]}\n  - more.yaml\n")
    result = shop.agentlens("run", "suites/support.yaml", "--tag", "model-generated")
    assert len(result.report["cases"]) == 4 * 5
    assert list(checks(shop.trials()["refund-reworded"])) == ["contains"]


@runs(script="explore#mutate")
def test_mutate_names_the_instruction_that_no_case_covers(shop, script):
    shop.replace(AGENT, '"Hello! How', '"Bonjour" if "Always answer in French." in PROMPT else "Hello! How')
    shop.replace(AGENT, "import re\n", "import re\nPROMPT = open('prompts/system.md').read()\n")
    shop.replace("suites/support.yaml", "Hello", "Bonjour")
    uncovered = [line for line in shop.shell(script).stdout.splitlines() if "UNCOVERED" in line]
    assert len(uncovered) == 1 and "Never mention the weather." in uncovered[0]


# docs/from-promptfoo.md


@runs(script="from-promptfoo#from-promptfoo")
def test_importing_a_promptfoo_project(shop, model, script):
    assert shop.shell(script, **model.env).code == 0
    assert passes(shop.trials()) == {"loud": True, "quiet": False}


# docs/gates.md


@runs(gates="gates#gates")
def test_gates(shop, gates):
    shop.replace(AGENT, "has shipped", "is lost")
    shop.replace(AGENT, "COST_USD = 0.01", "COST_USD = None")
    assert statuses(shop.check(gates)) == ["pass", "fail", "fail", "pass", "skip"]


@runs(margins="gates#counters")
def test_a_wider_margin_lets_a_slowdown_through(shop, margins):
    for name, latency_ms in (("fast", 300), ("slow", 450)):
        rows = "".join(f"c{number},true,{latency_ms + number}\n" for number in range(30))
        shop.write({"results.csv": f"case,passed,latency_ms\n{rows}"})
        shop.agentlens("import", "results", "results.csv", "--name", name)
    compare = ("compare", "--baseline", "fast", "--candidate", "slow", "--gates", "gates.yaml")
    assert shop.agentlens(*compare).code == 1
    shop.write({"gates.yaml": shop.read("gates.yaml") + margins})
    assert shop.agentlens(*compare).code == 0


@runs(gates="gates#thresholds")
def test_proof_of_no_worse_takes_many_cases(shop, gates):
    assert statuses(shop.check(gates)) == ["fail"]
    rows = cases(**{f"c{number}": "Hi" for number in range(100)})
    shop.commit({"suites/support.yaml": yaml.safe_dump({"agent": ECHO, "cases": rows})})
    assert statuses(shop.check(gates)) == ["pass"]


@runs(gates="gates#repeated-passes")
def test_repeated_passes(shop, gates):
    rows = [row | {"expected": "right"} for row in cases(fails_once=1, fails_twice=2)]
    shop.write_suite("", agent="support.stand_ins:fails_at_first", concurrency=1, cases=rows)
    shop.write({"gates.yaml": gates})
    result = shop.agentlens("run", "suite.yaml", "--gates", "gates.yaml")
    (gate,) = result.report["gates"]
    assert (result.code, result.report["trials"]) == (1, 6)
    assert "fails_twice" in gate["reason"] and "fails_once" not in gate["reason"]


@runs(accept="gates#intended-changes")
def test_intended_changes_count_only_in_the_change_that_adds_them(shop, accept):
    def change():
        shop.replace(AGENT, "COST_USD = 0.01", "COST_USD = 0.02")
        shop.replace(
            AGENT,
            '"refund" in message:',
            '"year" in message:\n        return {"output": "No", "cost_usd": 0.02}\n    elif "refund" in message:',
        )

    gates = f"case_regressions: {{max: 0}}\ncost_usd: {{max_delta_pct: 20}}\n{accept}"
    change()
    accepted = shop.check(gates)
    assert accepted.code == 0 and "larger model" in accepted.stdout and "the policy changed" in accepted.stdout
    shop.git("commit", "-m", "Accept", "gates.yaml")
    assert statuses(shop.check(gates)) == ["fail", "fail"]
    repaired = shop.read(AGENT)
    shop.commit({AGENT: "raise ImportError", "gates.yaml": "regressions: {max: 0}"})
    shop.write({AGENT: repaired})
    repair = shop.check(gates)
    assert repair.code == 0 and "repairs main" in repair.stdout


# docs/models.md


@runs(prices="models#providers")
def test_a_price_of_your_own(shop, model, prices):
    keys = {"agent": {"prompt": "prompts/answer.md"}, "model": "openai:my-model", "cases": cases(only="why?")}
    assert shop.run(prices, env=model.env, **keys)["only"].trace.cost_usd == pytest.approx((100 * 0.2 + 1 * 0.8) / 1e6)


# docs/scale.md


@runs(script="scale#a-ci-matrix")
def test_shards(shop, script):
    shop.break_refunds()
    shard, merge = script.splitlines()
    assert [shop.shell(shard, N=number).code for number in "1234"] == [0] * 4
    assert shop.shell(merge).code == 1 and BROKE in shop.read("report.md")


@runs(script="scale#a-dask-cluster")
def test_a_cluster(shop, tmp_path, script):
    shop.replace(AGENT, "import re\n", "import re\nfrom os import environ\n")
    shop.replace(AGENT, '"Hello! How can I help?"', 'environ["GREETING_OF_THE_WORKER"]')
    shop.require_install()
    shop.break_refunds()
    with cluster(1, tmp_path, shop.env | {"GREETING_OF_THE_WORKER": "Hello"}) as (address, _):
        result = shop.shell(script, SCHEDULER=address)
    assert result.code == 1 and BROKE in result.stdout and shop.trials()["greeting"].passed


# docs/suites.md


@runs(suite="suites#suites")
def test_the_suite(shop, suite):
    assert checks(shop.run(suite)["refund"])["exact_match"] is False
    shop.replace(AGENT, "Refund issued for order {order}", "Refund issued")
    assert list(checks(shop.run(suite)["refund"]).values()) == [True] * 5


@runs(case="suites#images")
def test_a_case_with_an_image(shop, model, case):
    shop.write({"read.md": "Read the receipt.", "receipts/cafe.png": ""})
    (shop.root / "receipts/cafe.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(40))
    model.reply = lambda text, request: "$12.5" if "data:image/png" in str(request) else "No receipt."
    suite = f"agent: {{prompt: read.md}}\nmodel: openai:m\ncases:\n{case}"
    assert shop.run(suite, env=model.env)["receipt"].passed


@runs(errors="suites#suites/2")
def test_the_errors_of_a_suite(shop, errors):
    suite = f"agent: {ECHO}\nrepetitons: 2\nname: typos\ncases:\n  - {{id: a, input: a}}\n  - more.jsonl\n"
    shop.write({"suite.yaml": suite, "more.jsonl": '{"id": "a", "input": "b"}'})
    result = shop.agentlens("run", "suite.yaml")
    assert result.code == 2 and errors in result.stderr


@runs(first_line="suites#editors")
def test_the_schema_that_an_editor_is_pointed_to(shop, first_line):
    shop.shell("agentlens schema suite > suite.json")
    assert shop.run(first_line, agent=ECHO, cases=cases(only="a"))["only"].passed
    editor = jsonschema.Draft7Validator(json.loads(shop.read(first_line.partition("$schema=")[2].strip())))
    suite = yaml.safe_load(shop.read("suite.yaml"))
    assert editor.is_valid(suite) and not editor.is_valid(suite | {"repetitons": 2})


# docs/two-sides.md


@runs(carry="two-sides#ignored-files")
def test_carry_gives_the_base_its_ignored_files(shop, carry):
    shop.replace(AGENT, "import re\n", "import re, shop._version\nopen('data/index/orders').close()\n")
    shop.commit({".gitignore": "data\n_version.py", "data/index/orders": "", "src/shop/_version.py": ""})
    assert shop.agentlens("check", "suites/support.yaml").code == 3
    shop.write({"suites/support.yaml": carry + shop.read("suites/support.yaml")})
    assert shop.agentlens("check", "suites/support.yaml").named("metrics", "pass_rate")["baseline"] == 1


@runs(script="two-sides#the-interpreter")
def test_an_environment_for_each_side(shop, script):
    shop.require_install()
    shop.break_refunds()
    for line in script.splitlines():
        assert BROKE in shop.shell(line).stdout


# docs/viewer.md


@runs(script="viewer#the-html-report-and-the-viewer")
def test_the_html_report_and_the_viewer(shop, script):
    shop.break_refunds()
    *reports, view = script.splitlines()
    assert shop.shell("\n".join(reports)).code == 0
    assert "2 cases broke" in shop.read("report.html") and "2 cases broke" in shop.read("again.html")
    command = ["bash", "-c", f"exec {view}"]
    with subprocess.Popen(command, cwd=shop.root, env=shop.env, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            with urlopen(re.search(r"http://127\.0\.0\.1:\d+", viewer.stdout.readline())[0]) as page:
                assert "my-change" in page.read().decode()
        finally:
            viewer.kill()
