"""Shards and clusters reach the verdict that one machine would."""

import os
import signal
import subprocess

import pytest
from clusters import cluster
from processes import is_running, wait_for
from repos import COMMAND, clean_env
from shops import BREAK_C3, CHECK, GATES, agent, start, suite


def test_shards_merge_into_one_verdict_and_a_missing_one_is_no_verdict(project):
    start(project, cases=13)
    gates = GATES + "pass_rate: {min: 0.9}\nremoved_cases: {max: 0}"
    project.write({"bot.py": agent(BREAK_C3), "suite.yaml": suite(12), "gates.yaml": gates})
    for number in (1, 2, 3):
        assert project.agentlens(*CHECK, "--shard", f"{number}/3", "--db", f"../{number}.db").code == 0
    merged = project.agentlens("merge", "../1.db", "../2.db", "../3.db", "--gates", "gates.yaml")
    whole = project.agentlens(*CHECK)
    assert (merged.code, merged.cases("regressed"), merged.report["gates"]) == (1, ["c3"], whole.report["gates"])
    assert merged.named("metrics", "pass_rate") == whole.named("metrics", "pass_rate")
    assert merged.report["notes"] == whole.report["notes"] and "edits the gates file" in merged.stdout
    partial = project.agentlens("merge", "../1.db", "../3.db")
    assert partial.code == 3 and "Shard 2 of 3" in partial.stderr


@pytest.mark.parametrize(
    ("files", "arguments", "words"),
    [
        ({"bot.py": agent(BREAK_C3)}, ("--tag", "a"), "the uncommitted code"),
        ({}, ("--tag", "b"), "the choice of cases"),
    ],
)
def test_shards_of_different_runs_are_refused(project, files, arguments, words):
    start(project, more="".join(f"  - {{id: {tag}{n}, input: a, tags: [{tag}]}}\n" for tag in "ab" for n in (1, 2)))
    project.agentlens(*CHECK, "--shard", "1/2", "--db", "1.db", "--tag", "a")
    project.write(files)
    project.agentlens(*CHECK, "--shard", "2/2", "--db", "2.db", *arguments)
    result = project.agentlens("merge", "1.db", "2.db")
    assert result.code == 2 and words in result.stderr


def test_a_cluster_gives_the_same_verdict_with_a_worker_killed(project, tmp_path):
    once = str(tmp_path / "killed")
    kill = f"if text == 'c20' and not os.path.exists({once!r}): open({once!r}, 'w'); os.kill(HOST, 9)"
    top = "assert os.environ['FROM_FILE']\nHOST = os.getppid()"
    code = agent(kill, "return {'output': text.upper(), 'tokens': HOST}", top=top)
    start(project, {"bot.py": code, "a.env": "FROM_FILE=1"}, cases=60)
    project.replace("bot.py", "text.upper(),", "text.upper() * (text != 'c3'),")
    with cluster(2, tmp_path, clean_env()) as (address, workers):
        result = project.agentlens(*CHECK, "--cluster", address, "--env-file", "a.env")
        assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0], result.output
    assert (result.code, result.cases("regressed"), result.report["trials"]) == (1, ["c3"], 128)
    hosts = [{case: trial.trace.tokens for case, trial in project.trials(side).items()} for side in (1, 2)]
    assert hosts[0] == hosts[1] and set(hosts[0].values()) <= {worker.pid for worker in workers} - {os.getpid()}


def test_a_slow_trial_holds_up_no_other_slot_and_ctrl_c_stops_the_workers_agents(project, tmp_path):
    stuck, log = tmp_path / "stuck", tmp_path / "log"
    hang = f"if text == 'c0': open({str(stuck)!r}, 'w').write(str(os.getpid())); time.sleep(600)"
    note = f"open({str(log)!r}, 'a').write('<'); time.sleep(0.02); open({str(log)!r}, 'a').write('>')"
    start(project, {"bot.py": agent(hang, note)}, cases=40, extra="concurrency: 2")
    with cluster(1, tmp_path, clean_env()) as (address, _):
        running = subprocess.Popen(
            [*COMMAND, "run", "suite.yaml", "--cluster", address], cwd=project.root, env=clean_env()
        )
        wait_for(lambda: log.exists() and log.read_text().count(">") == 39)
        running.send_signal(signal.SIGINT)
        assert running.wait() == 130
        wait_for(lambda: not is_running(stuck.read_text()))
    assert log.read_text() == "<>" * 39
