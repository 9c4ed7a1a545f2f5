"""Confirmation runs, stored baselines, budgets and forecasts, through the real command."""

import re

import pytest
from shops import BREAK_C3, CHECK, GATES, agent, start, suite

STORED = ("check", "suite.yaml", "--baseline", "baseline", "--gates", "gates.yaml")
FAILS_ONCE = "if text == 'c5' and not os.path.exists(ONCE): open(ONCE, 'w').close(); return '?'"


def failing_once(project, *lines):
    return agent(FAILS_ONCE, *lines, top=f"ONCE = {str(project.root.parent / 'once')!r}")


def test_a_flaky_case_is_cleared_while_a_broken_one_is_confirmed(project):
    start(project)
    project.write({"bot.py": failing_once(project, BREAK_C3)})
    result = project.agentlens(*CHECK, "--name", "pr")
    assert (result.cases("regressed"), result.cases("flaky")) == (["c3"], ["c5"])
    assert (result.named("cases", "c3")["basis"], result.named("cases", "c0")["candidate_trials"]) == (
        "confirmation",
        1,
    )
    assert result.named("metrics", "pass_rate")["candidate"] == pytest.approx(10 / 12)
    again = project.agentlens("compare", "--candidate", "pr", "--baseline", "2")
    assert again.report["metrics"] == result.report["metrics"] and again.cases("regressed") == ["c3"]
    history = project.agentlens("history", "suite.yaml").stdout.splitlines()
    assert history[1].startswith("c5") and "10 of 12 cases never failed" in history[-1]
    assert "0/" in project.agentlens("history", "suite.yaml", "c3").stdout


def test_hundreds_of_broken_cases_are_all_named_for_one_more_pair_each(project):
    start(project, cases=400)
    project.write({"bot.py": agent("if int(text[1:]) < 300: return '?'")})
    result = project.agentlens(*CHECK)
    assert (len(result.cases("regressed")), result.report["trials"]) == (300, 800 + 600)


def test_a_fixed_case_is_observed_only_until_it_is_proven(project):
    start(project, {"bot.py": agent(BREAK_C3)})
    project.write({"bot.py": agent()})
    assert "observed only" in project.agentlens(*CHECK).named("cases", "c3")["note"]
    proven = project.agentlens(*CHECK, "--repetitions", "8", "--fresh").named("cases", "c3")
    assert (proven["status"], proven["note"]) == ("improved", "")


def test_a_stored_baseline_costs_one_run_a_case_and_still_confirms(project):
    start(project)
    project.agentlens("run", "suite.yaml", "--set-baseline", "--repetitions", "3")
    assert project.agentlens(*STORED).report["trials"] == 12
    project.commit({"bot.py": agent(BREAK_C3)})
    result = project.agentlens(*STORED)
    assert (result.code, result.cases("regressed")) == (1, ["c3"])


@pytest.mark.parametrize("drifting", [1, 9])
def test_mains_own_breaks_are_not_blamed_on_the_change(project, drifting):
    start(project, {"gates.yaml": GATES + "pass_rate: {min_delta: 0}"})
    project.agentlens("run", "suite.yaml", "--set-baseline")
    project.commit({"bot.py": agent(f"if int(text[1:]) < {drifting}: return '?'")})
    project.git("checkout", "-qb", "work")
    project.commit({"notes.txt": "harmless"})
    result = project.agentlens(*STORED)
    assert result.code == 0
    assert "Not this change's doing: `c0`" in result.stdout


def test_provider_drift_is_not_blamed_on_the_change(project):
    start(project, {"bot.py": agent("return {'output': text.upper(), 'cost_usd': float(os.environ['PRICE'])}")})
    project.agentlens("run", "suite.yaml", "--set-baseline", env={"PRICE": "1"})
    result = project.agentlens(*STORED, env={"PRICE": "2"})
    assert (result.code, result.named("metrics", "cost_usd")["baseline"]) == (0, 2)


def test_a_baseline_from_another_exam_is_scored_again(project):
    start(project)
    project.agentlens("run", "suite.yaml", "--set-baseline")
    project.write({"suite.yaml": suite().replace('"C2"', '"stricter"').replace('"input": "c4"', '"input": "C4"')})
    result = project.agentlens(*STORED)
    assert (result.code, result.named("cases", "c2")["baseline"]) == (0, 0)
    assert "`c2` were scored again" in result.stdout and "never ran today's input for 1 case: `c4`" in result.stdout


def test_a_baseline_out_of_gits_reach_leaves_a_break_unconfirmed(project):
    project.write({"bot.py": agent(), "suite.yaml": suite(), "gates.yaml": GATES})
    project.agentlens("run", "suite.yaml", "--set-baseline")
    project.write({"bot.py": failing_once(project, BREAK_C3)})
    result = project.agentlens(*STORED)
    assert (result.code, result.cases("unconfirmed"), result.cases("flaky")) == (3, ["c3"], ["c5"])
    project.write({"bot.py": agent(BREAK_C3)})
    steady = project.agentlens(*STORED)
    assert (steady.code, steady.cases("unconfirmed")) == (1, ["c3"])


def test_no_stored_baseline_means_running_the_base(project):
    start(project)
    project.write({"bot.py": agent(BREAK_C3)})
    assert project.agentlens(*STORED).cases("regressed") == ["c3"]


@pytest.mark.parametrize("moved_on", [False, True])
def test_compare_confirm_settles_stored_experiments(project, moved_on):
    start(project)
    project.agentlens("run", "suite.yaml", "--set-baseline")
    project.commit({"bot.py": failing_once(project, BREAK_C3)})
    project.agentlens("run", "suite.yaml", "--name", "new")
    if moved_on:
        project.commit({"bot.py": agent()})
    assert project.agentlens("compare", "--candidate", "new").cases("unconfirmed") == ["c3", "c5"]
    result = project.agentlens("compare", "--candidate", "new", "--confirm")
    assert (result.cases("regressed"), result.cases("flaky")) == (["c3"], ["c5"])


def test_history_tells_a_flaky_case_from_a_broken_one(project):
    start(project, {"bot.py": failing_once(project)})
    project.agentlens("run", "suite.yaml", "--repetitions", "3")
    project.agentlens("run", "suite.yaml", "--set-baseline")
    (project.root.parent / "once").unlink()
    project.agentlens("run", "suite.yaml", "--name", "new")
    assert project.agentlens("compare", "--candidate", "new").cases("flaky") == ["c5"]


@pytest.mark.parametrize(
    ("limit", "gated", "code"),
    [
        (("--max-trials", "10"), True, 3),
        (("--max-trials", "26"), True, 1),
        (("--max-trials", "26"), False, 3),
        (("--max-cost", "5"), True, 3),
        (("--max-time", "0.001"), True, 3),
    ],
)
def test_a_run_cut_short_never_passes(project, limit, gated, code):
    start(project, {"bot.py": agent("return {'output': text.upper(), 'cost_usd': 1}")}, extra="concurrency: 1")
    project.replace("bot.py", "text.upper()", "text.upper() * (text != 'c3')")
    result = project.agentlens(*(CHECK if gated else CHECK[:4]), *limit)
    assert (result.code, result.report["passed"]) == (code, False)
    assert result.report["trials"] <= float(limit[1]) and limit[0] in result.output
    assert code == 3 or result.cases("unconfirmed") == ["c3"]


def test_a_budget_that_just_suffices_is_not_cut_short(project):
    start(project)
    assert project.agentlens(*CHECK, "--max-trials", "24").code == 0


def test_k_of_n_and_expected_failures(project):
    known = "  - {id: known, input: a, expected: b, expected_failure: true}\n"
    gates = "case_passes: {min: 2, of: 3}\npass_rate: {min: 0.95}"
    start(project, {"bot.py": failing_once(project), "gates.yaml": gates}, more=known)
    result = project.agentlens("run", "suite.yaml", "--gates", "gates.yaml")
    assert (result.code, result.named("cases", "known")["note"]) == (0, "expected to fail")
    assert result.report["reliability"][-1] == {"k": 3, "pass_at_k": 1, "pass_all_k": pytest.approx(11 / 12)}


def test_dry_run_and_power_learn_from_stored_trials(project):
    start(project, {"bot.py": agent("return {'output': text.upper(), 'cost_usd': 0.5}")})
    assert "at least 24 agent runs" in project.agentlens(*CHECK, "--dry-run").stdout
    assert not (project.root / ".agentlens").exists()
    assert project.agentlens("power", "suite.yaml").code == 2
    project.agentlens("run", "suite.yaml", "--repetitions", "3")
    assert "about 24 runs: $12.00" in project.agentlens(*CHECK, "--dry-run", "--fresh").stdout
    assert "about 12 runs: $6.00" in project.agentlens(*CHECK, "--dry-run").stdout
    rows = re.findall(r"^(\d+) +1 .* 100% .* ([\d.]+) points", project.agentlens("power", "suite.yaml").stdout, re.M)
    assert [cases for cases, _ in rows] == ["12", "24", "48"]
    assert float(rows[0][1]) > float(rows[2][1])


def on_a_branch(project, files):
    project.git("checkout", "-qb", "work")
    project.commit(files)


def test_a_stale_baseline_does_not_hide_a_case_that_main_fixed_and_the_change_breaks_again(project):
    start(project, {"bot.py": agent(BREAK_C3)})
    project.agentlens("run", "suite.yaml", "--set-baseline")
    project.commit({"bot.py": agent()})
    on_a_branch(project, {"bot.py": agent(BREAK_C3)})
    assert project.agentlens(*STORED).cases("regressed") == ["c3"]


def test_an_old_acceptance_does_not_revive_against_stored_trials(project):
    start(project)
    project.write({"notes.txt": "untracked"})
    project.agentlens("run", "suite.yaml", "--set-baseline")
    project.commit({"gates.yaml": GATES + "accept: [{case: c3, reason: old}]"})
    on_a_branch(project, {"bot.py": agent(BREAK_C3)})
    assert project.agentlens(*STORED, "--name", "pr").code == 1
    assert project.agentlens("compare", "--candidate", "pr", "--gates", "gates.yaml").code == 1
    assert project.agentlens(*STORED, "--base", "mian").code == 3


def test_another_branchs_flakiness_excuses_no_break(project):
    start(project)
    project.agentlens("run", "suite.yaml", "--set-baseline")
    project.write({"bot.py": failing_once(project)})
    project.agentlens("run", "suite.yaml", "--repetitions", "3")
    project.write({"bot.py": agent("if text == 'c5': return '?'")})
    project.agentlens("run", "suite.yaml", "--name", "new", "--json", "mine.json", "--markdown", "mine.md")
    assert project.agentlens("compare", "--candidate", "new").cases("unconfirmed") == ["c5"]
    assert project.agentlens("compare", "--candidate", "new", "--confirm").cases("regressed") == ["c5"]


@pytest.mark.parametrize(("main", "code"), [("os.environ['KEY']", 3), ("assert text != 'c3'", 0)])
def test_a_base_that_raises_is_not_the_changes_fault(project, main, code):
    start(project)
    project.agentlens("run", "suite.yaml", "--set-baseline")
    project.commit({"bot.py": agent(main)})
    on_a_branch(project, {"notes.txt": "harmless"})
    assert project.agentlens(*STORED).code == code


def test_a_threshold_is_confirmed_on_the_real_base(project):
    priced = agent("return {'output': text.upper(), 'cost_usd': float(os.environ['PRICE'])}")
    start(project, {"bot.py": priced, "gates.yaml": "cost_usd: {max_delta_pct: 5}"})
    project.agentlens("run", "suite.yaml", "--set-baseline", env={"PRICE": "1"})
    assert project.agentlens(*STORED, env={"PRICE": "1.08"}).code == 0
