"""A list or a folder of suites, through the command."""

import csv
import json
import signal
import subprocess
import time
from xml.etree import ElementTree

import jsonschema
import pytest
from repos import COMMAND, clean_env
from shops import GATES, agent, suite

from agentlens import api
from agentlens.report import json_file

CHECK = ("check", "evals", "--base", "main", "--gates", "evals/gates.yaml")


def named(name, cases=4, target="bot:run", **more):
    """Its inputs begin with its name's first letter, and every suite has the same ids."""
    text = suite(cases, target, **more).replace("name: shop", f"name: {name}")
    return text.replace('"input": "c', f'"input": "{name[0]}').replace(
        '"expected": "C', f'"expected": "{name[0].upper()}'
    )


@pytest.fixture
def shop(project):
    files = {"evals/billing.yaml": named("billing"), "evals/more/returns.yaml": named("returns")}
    project.commit({"bot.py": agent(), "evals/gates.yaml": GATES, **files})
    return project


def codes(result):
    return {each["suite"]: each["exit_code"] for each in result.report["suites"]}


def test_a_break_in_one_suite_shows_in_every_format_and_again_later(shop, tmp_path):
    shop.write({"bot.py": agent("if text == 'r2': return 'wrong'")})
    files = {name: tmp_path / f"report.{name}" for name in ("markdown", "html", "junit", "csv")}
    options = [word for name, path in files.items() for word in (f"--{name}", path)]
    first, again = shop.agentlens(*CHECK, *options), shop.agentlens(*CHECK, *options)
    assert (first.code, again.code, codes(first)) == (1, 1, {"billing": 0, "returns": 1}), first.output
    assert first.stdout.endswith("Failed: `returns` failed; 1 of 2 suites passed.\n")
    assert (
        first.report["trials"] == sum(each["trials"] for each in first.report["suites"]) > 0 == again.report["trials"]
    )
    assert [each["cases"] for each in again.report["suites"]] == [each["cases"] for each in first.report["suites"]]
    jsonschema.validate(first.report, json_file.schema())

    comment = files["markdown"].read_text()
    assert comment.count("<!-- agentlens-report -->") == 1 and comment.index("returns") < comment.index("billing")
    failures = [each.attrib for each in ElementTree.parse(files["junit"]).iterfind(".//testcase[failure]")]
    assert ("returns cases", "c2") in [(each["classname"], each["name"]) for each in failures]
    rows = csv.DictReader(files["csv"].read_text("utf-8-sig").splitlines())
    assert [(row["suite"], row["case"]) for row in rows if row["status"] == "regressed"] == [("returns", "c2")]
    assert files["html"].read_text().count("<iframe") == 2

    (saved := tmp_path / "saved.json").write_text(json.dumps(again.report))
    assert shop.agentlens("report", saved, "--format", "markdown").stdout == comment
    returns = first.report["suites"][1]
    assert json.loads(shop.agentlens("report", returns["candidate"]["id"], "--format", "json").stdout) == returns
    pair = ("--candidate", returns["candidate"]["id"], "--baseline", returns["baseline"]["id"])
    assert shop.agentlens("compare", *pair).report["cases"] == returns["cases"]
    # With the whole chance of a false alarm to itself, a suite needs less evidence.
    alone = shop.agentlens("check", "evals/more/returns.yaml", *CHECK[2:], "--fresh")
    assert "suites" not in alone.report
    assert alone.named("cases", "c2")["candidate_trials"] < returns["cases"][2]["candidate_trials"]


def test_a_suite_that_leaves_the_folder_needs_accepting_and_a_moved_one_is_still_compared(shop):
    shop.git("mv", "evals/more/returns.yaml", "evals/refunds.yaml")
    shop.write({"bot.py": agent("if text == 'r2': return 'wrong'")})
    moved = shop.agentlens(*CHECK)
    assert (codes(moved), moved.report["removed_suites"]) == ({"billing": 0, "returns": 1}, [])

    shop.git("mv", "evals/refunds.yaml", "evals/refunds.yaml.off")
    gone = shop.agentlens(*CHECK)
    assert (gone.code, gone.report["removed_suites"], codes(gone)) == (3, ["returns"], {"billing": 0})
    shop.write({"evals/gates.yaml": GATES + "accept: [{suite: returns, reason: retired}]"})
    accepted = shop.agentlens(*CHECK)
    assert accepted.code == 0 and "Accepted, because `retired`" in accepted.stdout


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"evals/billing.yaml": named("billing") + "  - {"}, "billing.yaml:"),
        ({"evals/billing.yaml": "just: words"}, "billing.yaml:"),
        ({"evals/new.yaml": named("new").replace("agent:", "agnet:")}, "Did you mean `agent`"),
        ({"evals/new.yaml": named("billing")}, "is also called `billing`"),
        ({"evals/gates.yaml": "pass_rate: {min: 1, suite: biling}"}, "no suite `biling`. Did you mean `billing`"),
        ({"evals/gates.yaml": "pass_rate: {min: 1, tag: nowhere}"}, "has the tag `nowhere`"),
        ({"evals/gates.yaml": GATES + "accept: [{case: c2}]"}, "Add `suite: NAME`"),
        ({"evals/gates.yaml": GATES + "accept: [{case: c2, suite: none}]"}, "no suite `none`"),
    ],
)
def test_what_could_hide_a_suite_or_a_gate_is_refused_before_any_run(shop, files, message):
    shop.write(files)
    result = shop.agentlens(*CHECK)
    assert (result.code, result.report["passed"], result.report["trials"]) == (2, False, 0)
    assert message in result.output and "suites" in result.report


def test_a_new_suite_in_another_encoding_is_not_passed_over(shop):
    (shop.root / "evals/new.yaml").write_bytes(named("nouveauté").encode("latin-1"))
    assert "new.yaml" in shop.agentlens(*CHECK).report["error"]


def test_gates_and_acceptances_reach_only_their_suites(shop):
    tagged = "  - {id: vip, input: v, expected: V, tags: [vip]}\n"
    gates = "pass_rate: {min: 1, tag: vip}\nretries: {max: 1, suite: billing}\n" + GATES
    shop.commit(
        {
            "bot.py": agent("if text[0] in 'bv': return {'output': text.upper(), 'metrics': {'retries': 1}}"),
            "evals/billing.yaml": named("billing", extra="metrics: {retries: {better: lower}}", more=tagged),
            "evals/kept.yaml": "name: kept\nagent: bot:run\ncases: rows.yaml",
            "evals/rows.yaml": "- {id: a, input: 'agent: a', expected: 'AGENT: A'}",
            "evals/gates.yaml": gates,
            "evals/forgotten.yaml": "cases: [{id: a, input: a}]",
        }
    )
    shop.replace("bot.py", "text.upper()", "text.upper() * (text[1:] != '2')")
    shop.write({"evals/gates.yaml": gates + "accept: [{case: c2, suite: billing}]"})
    result = shop.agentlens(*CHECK)
    assert codes(result) == {"billing": 0, "kept": 0, "returns": 1}, result.output
    assert [len(each["gates"]) for each in result.report["suites"]] == [4, 2, 2]
    assert ["forgotten.yaml" in note for note in result.report["notes"]] == [True]

    shop.write({"evals/gates.yaml": "retries: {max: 0, suite: billing}\npass_rate: {min: 0.5}"})
    alone = shop.agentlens("run", "evals/more/returns.yaml", *CHECK[4:])
    assert alone.code == 0 and "entries for `billing` were left out" in alone.stdout


def test_one_suite_without_a_verdict_blocks_and_a_break_elsewhere_stands(shop):
    shop.commit({"down.py": agent("raise OSError('down')"), "evals/down.yaml": named("down", target="down:run")})
    result = shop.agentlens(*CHECK)
    assert (result.code, codes(result)) == (3, {"billing": 0, "down": 3, "returns": 0})
    assert result.report["error"].startswith("`down`: ")
    shop.write({"bot.py": agent("if text == 'b1': return 'wrong'")})
    assert shop.agentlens(*CHECK).code == 1


def test_suites_overlap_in_one_tree_a_side(shop, tmp_path):
    (met := tmp_path / "met").mkdir()
    waits = (
        f"os.makedirs(f'{met}/{{text[0]}}', exist_ok=True)",
        f"os.makedirs(f'{met}-trees/{{os.getcwd().replace(os.sep, str())}}', exist_ok=True)",
        f"while len(os.listdir('{met}')) < 2: time.sleep(0.01)",
    )
    shop.commit({"bot.py": agent(*waits), "evals/billing.yaml": named("billing", extra="timeout_s: 20")})
    result = shop.agentlens(*CHECK)
    assert result.code == 0 and all(each["protected_cases"] == 4 for each in result.report["suites"]), result.output
    assert len(list((tmp_path / "met-trees").iterdir())) == 2


def test_no_suite_sees_what_another_left_in_the_tree(shop):
    remembers = ("if os.path.exists(text[1]): return 'stale'", "open(text[1], 'w').close()")
    shop.commit({"bot.py": agent(*remembers)})
    result = shop.agentlens(*CHECK, "--repetitions", 2)
    assert result.code == 0, result.output
    assert {(case["baseline"], case["candidate"]) for each in result.report["suites"] for case in each["cases"]} == {
        (1, 1)
    }
    assert "incomplete" not in shop.agentlens("experiments", "ls").stdout


def test_each_side_is_installed_once(shop):
    shop.commit({"requirements.txt": "", "bot.py": agent("return text.upper() + ' ' + sys.prefix")})
    for name in ("billing", "more/returns"):
        shop.replace(f"evals/{name}.yaml", "cases:", "defaults: {evaluators: [no_error]}\ncases:")
    shop.commit()
    shop.agentlens(*CHECK, "--install", "auto")
    prefixes = [shop.trials(number)["c0"].trace.output.split()[1] for number in (1, 2, 3, 4)]
    assert len(set(prefixes)) == 2 and all("agentlens-side-" in each for each in prefixes)


def test_the_budget_is_for_all_suites_and_resume_finishes_them(shop):
    stopped = shop.agentlens(*CHECK, "--max-trials", 11)
    assert (stopped.code, stopped.report["trials"], codes(stopped)) == (3, 11, {"billing": 0, "returns": 3})
    resumed = shop.agentlens(*CHECK, "--resume")
    assert (resumed.code, resumed.report["trials"]) == (0, 5), resumed.output
    assert shop.agentlens(*CHECK, "--resume").code == 2
    starved = shop.agentlens(*CHECK, "--fresh", "--max-trials", 3)
    assert (starved.report["trials"], codes(starved)) == (3, {"billing": 3, "returns": 3})


def test_run_marks_each_baseline_and_choices_and_dry_runs_span_the_suites(shop):
    shop.commit({"evals/billing.yaml": named("billing", more="  - {id: vip, input: v, expected: V, tags: [vip]}\n")})
    assert "In all: 9 cases, at least 18 agent runs" in shop.agentlens(*CHECK, "--dry-run").stdout
    assert shop.agentlens("run", "evals", "--set-baseline").code == 0
    screened = shop.agentlens("check", "evals", "--baseline", "baseline", *CHECK[4:])
    assert (screened.code, screened.report["trials"]) == (0, 9), screened.output
    assert list(codes(shop.agentlens("run", "evals", "--tag", "vip"))) == ["billing"]
    chosen = shop.agentlens("run", "evals", "--tag", "vip", "--case", "c1").report
    assert [[case["id"] for case in each["cases"]] for each in chosen["suites"]] == [["c1", "vip"], ["c1"]]
    assert "Did you mean `vip`" in shop.agentlens("run", "evals", "--tag", "vips").stderr
    assert "has no experiment `1`" in shop.agentlens("check", "evals", "--baseline", "1").output


def test_the_api_takes_a_list_of_any_length(shop, monkeypatch):
    monkeypatch.chdir(shop.root)
    verdict = api.run(["evals/billing.yaml"])
    assert isinstance(verdict, api.CombinedVerdict) and [each.suite for each in verdict.suites] == ["billing"]


def test_an_interrupt_ends_every_suite(shop, tmp_path):
    shop.write({"bot.py": agent(f"os.makedirs(f'{tmp_path}/began/{{text[0]}}', exist_ok=True)", "time.sleep(100)")})
    with subprocess.Popen([*COMMAND, *CHECK], cwd=shop.root, env=clean_env(), stderr=subprocess.PIPE) as process:
        while len(list(tmp_path.glob("began/*"))) < 2 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 130
    assert len(shop.git("worktree", "list").splitlines()) == 1


def test_a_second_look_has_no_other_suite_beside_it(shop, tmp_path):
    """Each trial fails if another holds the backend, which AgentLens cannot see."""
    busy = tmp_path / "busy"
    takes_turns = (
        f"try: os.mkdir('{busy}')",
        "except OSError: return 'busy'",
        "time.sleep(0.03)",
        f"os.rmdir('{busy}')",
    )
    shop.commit({"bot.py": agent(*takes_turns)})
    result = shop.agentlens(*CHECK)
    assert [each["unprotected_cases"] for each in result.report["suites"]] == [[], []], result.output
