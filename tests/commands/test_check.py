"""The main job, through the real command."""

import subprocess
import sys

import pytest
from shops import BREAK_C3, CHECK, GATES, agent, start, suite
from uv import find_uv_bin


def test_one_broken_case_of_twelve_is_named_and_explained(project):
    base = start(project)
    project.write({"bot.py": agent(BREAK_C3)})
    result = project.agentlens(*CHECK, "--markdown", project.root.parent / "report.md")
    assert (result.code, result.cases("regressed")) == (1, ["c3"])
    assert result.report["baseline"]["commit"] == base
    assert result.named("metrics", "pass_rate")["delta"] == pytest.approx(-1 / 12)
    comment = (project.root.parent / "report.md").read_text()
    assert comment.startswith("<!-- agentlens-report -->\n")
    assert "- C3\n+ wrong" in comment
    command = result.named("cases", "c3")["why"]["reproduce"]
    assert command in comment and command in result.stdout
    assert project.agentlens(*command.split()[1:]).cases("regressed") == ["c3"]


def test_an_unchanged_agent_passes_in_two_runs_a_case_and_claims_no_certainty(project):
    start(project)
    result = project.agentlens(*CHECK)
    assert (result.code, result.report["trials"]) == (0, 24)
    for row in (result.named("metrics", "pass_rate"), *result.report["cases"]):
        assert row["ci_low"] < 0 < row["ci_high"]
    assert "could hide" in result.report["summary"]
    assert "\x1b" not in result.output
    assert project.git("status", "--porcelain") == ""
    assert not list(project.root.rglob("__pycache__"))
    assert len(project.git("worktree", "list").splitlines()) == 1


PYPROJECT = '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "shop"\nversion = "1"\n'
LAYOUTS = {
    "uninstalled": ("src/shop", "", None),
    "path-file": ("src/shop", "", ["-e", "."]),
    "finder": ("lib/code", '[tool.setuptools]\npackages = ["shop"]\npackage-dir = {shop = "lib/code"}\n', ["-e", "."]),
    "plain": ("src/shop", "", ["."]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_side_runs_its_own_code_in_an_environment_without_agentlens(project, layout):
    folder, settings, install = LAYOUTS[layout]
    code = agent("if model == 'small' and text == 'c5': return '?'", signature="def run(text, model)")
    project.commit(
        {
            ".gitignore": ".venv\nbuild\n*.egg-info\n",
            "pyproject.toml": PYPROJECT + settings,
            f"{folder}/__init__.py": "",
            f"{folder}/agent.py": code,
            "suites/shop.yaml": suite(target="shop.agent:run", extra="model: large"),
            "gates.yaml": GATES,
        }
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], cwd=project.root, check=True)
    check = ("check", "suites/shop.yaml", "--base", "main", "--gates", "gates.yaml")
    project.replace(f"{folder}/agent.py", "    if model", f"    {BREAK_C3}\n    if model")
    if install:
        subprocess.run([find_uv_bin(), "pip", "install", "-qp", ".venv", *install], cwd=project.root, check=True)
        assert any("finder" in path.name for path in project.root.glob(".venv/lib/*/*/*")) == (layout == "finder")

    broken = project.agentlens(*check)
    assert (broken.code, broken.cases("regressed")) == (1, ["c3"])
    project.git("checkout", ".")
    assert project.agentlens(*check).code == 0
    project.replace("suites/shop.yaml", "model: large", "model: small")
    cheaper = project.agentlens(*check)
    assert (cheaper.code, cheaper.cases("regressed")) == (1, ["c5"])


def test_install_tests_a_dependency_bump(project):
    files = {"requirements.txt": "./vendor/one\n", "bot.py": "from shop import run\n"}
    for name, code in (("one", agent()), ("two", agent(BREAK_C3))):
        files |= {f"vendor/{name}/pyproject.toml": PYPROJECT, f"vendor/{name}/shop.py": code}
    start(project, files)
    project.write({"requirements.txt": "./vendor/two\n"})
    result = project.agentlens(*CHECK, "--install", "-r requirements.txt")
    assert (result.code, result.cases("regressed")) == (1, ["c3"])
    assert project.git("status", "--porcelain") == "M requirements.txt"


def test_a_monorepo_subfolder_and_the_default_base(project):
    project.commit({"apps/a/bot.py": agent(), "apps/a/suite.yaml": suite(), "apps/a/gates.yaml": GATES})
    project.git("checkout", "-qb", "work")
    project.commit({"apps/a/bot.py": agent(BREAK_C3)})
    result = project.agentlens("check", "suite.yaml", "--gates", "gates.yaml", cwd="apps/a")
    assert (result.code, result.named("cases", "c3")["file"]) == (1, "apps/a/suite.yaml")


def test_a_candidate_that_raises_stays_in_the_average(project):
    start(project, cases=10)
    project.write({"bot.py": agent("if int(text[1:]) % 2: raise KeyError(text)")})
    result = project.agentlens(*CHECK)
    assert result.named("metrics", "pass_rate")["candidate"] == 0.5
    assert "bot.py" in result.named("cases", "c1")["why"]["traceback"]


def test_without_gates_results_never_fail_the_command(project):
    start(project)
    project.write({"bot.py": agent(BREAK_C3)})
    result = project.agentlens("check", "suite.yaml", "--base", "main")
    assert (result.code, result.cases("regressed")) == (0, ["c3"])


def test_a_new_suite_for_a_new_agent_gets_only_the_absolute_gates(project):
    project.commit()
    project.write({"bot.py": agent(BREAK_C3), "suite.yaml": suite(), "gates.yaml": GATES + "pass_rate: {min: 1}"})
    result = project.agentlens(*CHECK)
    assert [gate["status"] for gate in result.report["gates"]] == ["skip", "skip", "fail"]
    assert (result.code, result.report["baseline"]) == (1, None)
    assert "does not exist at the base" in result.stdout


@pytest.mark.parametrize("cases", [12, 60])
def test_a_renamed_suite_is_not_new(project, cases):
    start(project)
    (project.root / "suite.yaml").unlink()
    project.write({"bot.py": agent(BREAK_C3), "renamed.yaml": suite(cases)})
    assert project.agentlens("check", "renamed.yaml", *CHECK[2:]).cases("regressed") == ["c3"]


def test_both_sides_sit_the_candidates_exam_and_edits_are_named(project):
    start(project)
    project.write({"suite.yaml": suite(11).replace('"C2"', '"other"'), "gates.yaml": GATES + "removed_cases: {max: 0}"})
    result = project.agentlens(*CHECK)
    assert (result.report["removed_cases"], result.report["changed_cases"]) == (["c11"], ["c2"])
    assert (result.named("cases", "c2")["baseline"], result.named("cases", "c2")["candidate"]) == (0, 0)
    assert [gate["status"] for gate in result.report["gates"]] == ["pass", "pass", "fail"]
    assert "edits the gates file" in result.stdout


def test_added_cases_cannot_offset_a_fall(project):
    start(project, {"gates.yaml": "pass_rate: {min_delta: 0}"})
    added = "".join(f"  - {{id: new{n}, input: new, expected: fixed}}\n" for n in range(4))
    project.write({"bot.py": agent(BREAK_C3, "if text == 'new': return 'fixed'"), "suite.yaml": suite(more=added)})
    result = project.agentlens(*CHECK)
    assert result.named("metrics", "pass_rate")["delta"] > 0
    assert (result.code, result.report["gates"][0]["actual"]) == (1, pytest.approx(-1 / 12))


@pytest.mark.parametrize("dead", [agent(top="import nowhere"), agent("raise KeyError('nowhere')")])
def test_a_dead_baseline_is_no_verdict_unless_accepted(project, dead):
    start(project, {"bot.py": dead})
    project.write({"bot.py": agent()})
    result = project.agentlens(*CHECK)
    assert (result.code, result.report["exit_code"], result.report["passed"]) == (3, 3, False)
    assert all(words in result.stderr for words in ("nowhere", "carry", "baseline: broken"))
    project.write({"gates.yaml": GATES + "pass_rate: {min: 1}\naccept: [{baseline: broken}]"})
    repaired = project.agentlens(*CHECK)
    assert (repaired.code, [gate["status"] for gate in repaired.report["gates"]]) == (0, ["skip", "skip", "pass"])


def test_carry_gives_the_base_ignored_files(project):
    start(project, {".gitignore": "index\n", "index/data": "x", "bot.py": agent("open('index/data').close()")})
    assert project.agentlens(*CHECK).code == 3
    project.write({"suite.yaml": suite(extra="carry: [index]")})
    assert project.agentlens(*CHECK).code == 0


def test_a_base_that_loads_the_candidates_file_is_no_verdict(project):
    loader = (
        "import importlib.util as u, sys\n"
        f"spec = u.spec_from_file_location('real', {str(project.root / 'real.py')!r})\n"
        "sys.modules['real'] = real = u.module_from_spec(spec); spec.loader.exec_module(real); run = real.run\n"
    )
    start(project, {"bot.py": loader, "real.py": agent()})
    project.write({"real.py": agent(BREAK_C3)})
    result = project.agentlens(*CHECK)
    assert result.code == 3 and "real" in result.stderr


@pytest.mark.parametrize(
    ("files", "arguments", "code", "words"),
    [
        ({}, ["--case", "c33"], 2, "Did you mean `c3`"),
        ({}, ["--tag", "none"], 2, "no case has the tag"),
        ({}, ["--base", "mian"], 3, "Did you mean `main`"),
        ({}, ["--env-file", "absent.env"], 2, "no such file"),
        ({"bad.env": "A=1\n\nB='open\n"}, ["--env-file", "bad.env"], 2, "bad.env:3"),
        ({"bot.py": "def run(:"}, [], 2, "SyntaxError"),
        ({"bot.py": "def runn(text): ..."}, [], 2, "did you mean `runn`"),
        ({"bot.py": "def run(text, user): ..."}, [], 2, "cannot be called"),
        ({"bot.py": "import os; os._exit(0)"}, [], 2, "exited with code 0"),
        ({"gates.yaml": "pass_rat: {min: 1}"}, [], 2, "gates.yaml:1"),
        ({"suite.yaml": suite(extra="defaults: {evaluators: ['bot:judge']}")}, [], 2, "cannot load the evaluators"),
    ],
)
def test_bad_input_is_a_message_and_still_a_report(project, files, arguments, code, words):
    start(project)
    project.write(files)
    result = project.agentlens(*CHECK, *arguments)
    assert (result.code, result.report["exit_code"]) == (code, code)
    assert words in result.stderr and words in result.report["error"]


def test_own_evaluators_come_from_the_candidate_for_both_sides(project):
    start(project, {"checks.py": "def loud(output): return False"})
    project.write(
        {
            "checks.py": "def loud(output, expected, most):\n    assert output == expected[:most], 'too quiet'",
            "suite.yaml": suite(extra="defaults: {evaluators: [{'checks:loud': {most: 3}}]}"),
            "bot.py": agent(BREAK_C3),
        }
    )
    result = project.agentlens(*CHECK)
    assert result.named("metrics", "score.loud")["baseline"] == 1
    assert result.named("cases", "c3")["why"]["failed_checks"][0]["reason"] == "too quiet"


@pytest.mark.parametrize("cases", [12, 40])
def test_unscored_trials_are_neither_pass_nor_fail(project, cases):
    files = {"checks.py": "def judge(output, expected): return 1 / (output != 'wrong') > 0"}
    start(project, files, cases=cases, extra="defaults: {evaluators: ['checks:judge']}")
    project.write({"bot.py": agent(BREAK_C3)})
    result = project.agentlens(*CHECK)
    assert (result.code, result.cases("unconfirmed")) == (3, ["c3"])
    assert "ZeroDivisionError" in result.output


def test_a_base_that_lacks_an_ignored_file_in_some_cases_is_no_improvement(project):
    reads = "if text != 'c0': open(os.path.join(os.path.dirname(__file__), 'index')).close()"
    start(project, {".gitignore": "index\n", "index": "x", "bot.py": agent(reads)})
    result = project.agentlens(*CHECK)
    assert result.code == 3 and "the git-ignored `index`" in result.stderr


def test_a_crashing_candidate_does_not_pass_against_a_base_that_passes_nothing(project):
    start(project, {"bot.py": agent("return 'Sorry'")})
    project.write({"bot.py": agent("raise KeyError('KEY')")})
    result = project.agentlens(*CHECK)
    assert result.code == 1 and "KeyError" in result.stdout


def test_one_runaway_case_is_named(project):
    start(project, {"bot.py": agent("return {'output': text.upper(), 'cost_usd': 0.01}")})
    project.replace("bot.py", "0.01", "50 if text == 'c3' else 0.01")
    result = project.agentlens(*CHECK)
    assert "`c3` alone more than doubles `cost_usd`" in result.stdout and "cost_usd" in result.report["summary"]
