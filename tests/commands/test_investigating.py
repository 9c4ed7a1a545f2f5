"""show, bisect, rescore, rankings, prune and completion."""

import subprocess

import numpy as np
import pytest
from repos import COMMAND, clean_env
from shops import BREAK_C3, CHECK, TURN, agent, start, suite

from benchmarks.bisection import attempt


def test_the_suggested_command_shows_the_difference(project):
    tooled = agent("lookup(text)", top="def lookup(order): return 'found'")
    start(project, {"bot.py": tooled}, extra="tools: ['bot:lookup']")
    project.replace("bot.py", "    lookup(text)", f"    {BREAK_C3}\n    lookup(text)")
    suggestion = project.agentlens(*CHECK).stderr.splitlines()[-1].split()
    shown = project.agentlens(*suggestion[2:]).stdout
    assert '  input   c3\n- tool    lookup({"order": "c3"})\n-         → found\n- output  C3\n' in shown
    assert "+ output  wrong\n+ FAIL    exact_match" in shown
    assert "\noutput  wrong\n" in project.agentlens("show", "1", "c3", "--alone").stdout
    assert "Did you mean `c3`" in project.agentlens("show", "1", "c33").stderr


def test_bisect_finds_the_commit_for_a_noisy_agent_past_one_that_cannot_run(project):
    def noisy(rate):
        return agent(f"if 3 * turn({str(project.root.parent / 'turns')!r}) % 10 >= {rate}: return '?'", top=TURN)

    good = start(project, {"bot.py": noisy(9)})
    versions = [noisy(9), noisy(9), "def run(:", noisy(9), noisy(2), noisy(2), noisy(2)]
    commits = [project.commit({"bot.py": code}) for code in versions]
    result = project.agentlens("bisect", "suite.yaml", "--case", "c3", "--good", good)
    assert result.code == 0 and [sha for sha in commits if sha in result.stdout] == [commits[4]]
    assert len(project.git("worktree", "list").splitlines()) == 1
    harmless = project.agentlens("bisect", "suite.yaml", "--case", "c3", "--good", good, "--bad", commits[1])
    assert harmless.code == 3 and "no worse" in harmless.stderr


def test_bisect_names_every_commit_that_it_cannot_tell_apart(project):
    good = start(project)
    commits = [project.commit({"bot.py": code}) for code in (agent(), "def run(:", agent(BREAK_C3), agent(BREAK_C3))]
    shown = project.agentlens("bisect", "suite.yaml", "--case", "c3", "--good", good).stdout
    assert [sha for sha in commits if sha in shown] == commits[1:3]


def test_bisection_is_right_among_32_commits():
    generator = np.random.default_rng(0)
    assert np.mean([attempt(generator, 0.9, 0.3)[0] for _ in range(60)]) >= 0.95


def test_rescore_applies_new_expectations_without_the_agent(project):
    start(project)
    project.agentlens("run", "suite.yaml", "--name", "first")
    edited = suite().replace('"C2"', '"stricter"').replace('"input": "c4"', '"input": "other"')
    project.write({"bot.py": "raise SystemExit", "suite.yaml": edited})
    result = project.agentlens("rescore", "first")
    assert result.code == 0 and "has changed: `c4`" in result.stdout
    again, first = project.trials("first-rescored"), project.trials("first")
    assert [case for case, trial in again.items() if not trial.passed] == ["c2"] and first["c2"].passed


def test_models_and_prompts_are_ranked_by_quality_and_cost(project, model):
    def reply(text, request):
        return "?" if "Mumble" in str(request) and int(text[1:]) % 2 else text.upper()

    model.reply = reply
    start(project, {"a.md": "Shout.", "b.md": "Mumble."}, cases=40, target="{prompt: a.md}")
    variants = ("--model", "openai:gpt-4o", "--model", "openai:gpt-4o-mini", "--prompt", "a.md", "--prompt", "b.md")
    result = project.agentlens("run", "suite.yaml", *variants, env=model.env)
    first, dearer, worse, _ = result.report["ranking"]
    assert (first["name"], dearer["name"], dearer["beaten_by"]) == (
        "openai:gpt-4o-mini a.md",
        "openai:gpt-4o a.md",
        first["name"],
    )
    assert dearer["pass_rate_gap"][0] < 0 < dearer["pass_rate_gap"][1] and dearer["cost_gap"][0] > 0
    assert worse["pass_rate_gap"][1] < 0 and "  clearly worse" in result.stdout
    alone = project.agentlens("compare", "--candidate", worse["experiment"], "--baseline", first["experiment"])
    assert worse["pass_rate_gap"][0] < alone.named("metrics", "pass_rate")["ci_low"]
    assert project.agentlens(*CHECK, *variants[:4]).code == 2


def test_prune_keeps_what_is_marked_recent_or_referred_to(project):
    start(project, cases=1)
    for arguments in (("run", "suite.yaml", "--set-baseline"), ("run", "suite.yaml"), (*CHECK, "--fresh")):
        project.agentlens(*arguments)
    assert "Removed 0" in project.agentlens("experiments", "prune", "--keep", "0").stdout
    assert (
        "Removed 1 experiment." in project.agentlens("experiments", "prune", "--keep", "2", "--older-than", "0").stdout
    )
    assert [line.split()[0] for line in project.agentlens("experiments", "ls").stdout.splitlines()] == [
        "ID",
        "4",
        "3",
        "1",
    ]


@pytest.mark.parametrize(("typed", "offered"), [("agentlens bis", "bisect"), ("agentlens show fi", "first")])
def test_completion(project, typed, offered):
    start(project, cases=1)
    project.agentlens("run", "suite.yaml", "--name", "first")
    assert "_AGENTLENS_COMPLETE" in project.agentlens("completion", "zsh").stdout
    env = clean_env(_AGENTLENS_COMPLETE="bash_complete", COMP_WORDS=typed, COMP_CWORD=str(typed.count(" ")))
    assert subprocess.check_output(COMMAND, cwd=project.root, env=env, text=True).strip() == f"plain,{offered}"
