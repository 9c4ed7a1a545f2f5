"""Stopped runs, and a full disk."""

import resource
import subprocess
from functools import partial

import pytest
from repos import COMMAND, clean_env
from shops import BREAK_C3, CHECK, agent, start, suite

from benchmarks.faults import kill_at_random


@pytest.mark.parametrize("first", [9, 26])
def test_resume_finishes_the_job_and_pays_for_nothing_twice(project, first):
    start(project)
    project.write({"bot.py": agent(BREAK_C3)})
    own_files = ("--db", "own.db", *(word for kind in ("csv", "html", "junit") for word in (f"--{kind}", f"r.{kind}")))
    assert project.agentlens(*CHECK, *own_files, "--max-trials", first).cases("regressed") == []
    resumed = project.agentlens(*CHECK, *own_files, "--resume")
    assert (resumed.cases("regressed"), resumed.report["trials"], resumed.report["candidate"]["id"]) == (
        ["c3"],
        32 - first,
        1,
    )
    assert "nothing to resume" in project.agentlens(*CHECK, *own_files, "--resume").stderr


@pytest.mark.parametrize(
    ("files", "arguments", "words"),
    [
        ({"bot.py": agent("pass")}, (), "the uncommitted code has changed"),
        ({"own.env": "MODE=b\nMY_API_KEY=one"}, (), "an env file"),
        ({".env": "MODE=b"}, (), "an env file"),
        ({}, ("--case", "c1"), "the choice of cases"),
        ({}, ("--base", "main~1"), "the commit of the base"),
    ],
)
def test_resume_refuses_when_something_has_changed(project, files, arguments, words):
    start(project, {".gitignore": "*.env", "own.env": "MODE=a\nMY_API_KEY=one"})
    project.commit()
    project.agentlens(*CHECK, "--env-file", "own.env", "--max-trials", "5")
    project.write(files)
    result = project.agentlens(*CHECK, "--env-file", "own.env", "--resume", *arguments)
    assert result.code == 2 and words in result.stderr


def test_resume_takes_a_new_key(project):
    start(project, {".gitignore": "*.env", "own.env": "MY_API_KEY=spent"})
    project.agentlens(*CHECK, "--env-file", "own.env", "--max-trials", "5")
    project.write({"own.env": "MY_API_KEY=fresh"})
    assert project.agentlens(*CHECK, "--env-file", "own.env", "--resume").code == 0


def test_kills_at_random_moments_lose_nothing(tmp_path):
    assert kill_at_random(tmp_path, kills=4) > 0


def test_a_full_disk_is_no_verdict_and_the_run_resumes(project):
    project.write({"bot.py": agent("time.sleep(0.005)", "print('x' * 5000)"), "suite.yaml": suite(300)})
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (600_000, 600_000))
    done = subprocess.run(
        [*COMMAND, "run", "suite.yaml"], cwd=project.root, env=clean_env(), preexec_fn=limit, capture_output=True
    )
    assert done.returncode == 3 and b"are kept" in done.stderr and b"Traceback" not in done.stderr
    kept = len(project.trials())
    assert 0 < kept < 300 and project.agentlens("run", "suite.yaml", "--resume").report["trials"] == 300 - kept
