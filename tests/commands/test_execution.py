"""Agents that misbehave cost their own trial and no other."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from processes import is_running, wait_for
from repos import COMMAND, clean_env
from shops import CHECK, agent, start, suite


@pytest.mark.parametrize("signature", ["def run(text)", "async def run(text)"])
@pytest.mark.parametrize("sharing", ["concurrency: 3", "concurrency: 6\nprocesses: 1"])
def test_hangs_crashes_exits_and_prints_are_contained(project, signature, sharing):
    code = agent(
        "print('said', text)",
        "if text == 'c1': open('child', 'a').write(f\"{subprocess.Popen(['sleep', '600']).pid} \"); time.sleep(600)",
        "if text == 'c3': os._exit(0)",
        "if text == 'c5': import ctypes; ctypes.string_at(0)",
        "if text == 'c7': sys.exit(4)",
        "if text == 'c8': os.write(1, b'\\xff{\"id\": 1}\\n' * 50_000)",
        "if text == 'c9': input()",
        signature=signature,
    )
    start(project, {"bot.py": code}, extra=f"timeout_s: 2\n{sharing}")
    assert project.agentlens("run", "suite.yaml").code == 0
    trials = project.trials()
    errors = {case: trial.trace.error for case, trial in trials.items() if not trial.passed}
    assert errors.keys() == {"c1", "c3", "c5", "c7", "c9"}
    assert (errors["c1"], errors["c3"]) == ("timed out after 2 s", "the process exited with code 0")
    assert "Segmentation" in errors["c5"] and errors["c7"] == "SystemExit: 4"
    assert "bot.py" in trials["c1"].trace.printed and "bot.py" in trials["c5"].trace.printed
    assert all(f"said {case}\n" in trial.trace.printed for case, trial in trials.items() if case != "c8")
    assert not any(map(is_running, (project.root / "child").read_text().split()))


def test_concurrency_one_is_serial_and_sides_alternate(project):
    log = project.root.parent / "log"
    lines = [f"open({str(log)!r}, 'a').write(SIDE)", "time.sleep(0.01)", f"open({str(log)!r}, 'a').write('.')"]
    start(project, {"bot.py": agent(*lines, top="SIDE = 'A'")}, cases=4, extra="concurrency: 1")
    project.replace("bot.py", "SIDE = 'A'", "SIDE = 'B'")
    project.agentlens(*CHECK)
    assert log.read_text() == "A.B.B.A.A.B.B.A."


@pytest.mark.parametrize("concurrency", [4, 24])
def test_trials_overlap_and_keep_their_own_tool_calls(project, concurrency):
    tools = """
        def make():
            prefix = "order "
            def lookup(order, full=False):
                return prefix + order
            return lookup
        lookup = make()
        REGISTRY = {"lookup": lookup}
    """
    code = f"""
        import agentlens, os, time
        from concurrent.futures import ThreadPoolExecutor
        from tools import REGISTRY

        @agentlens.tool
        def refund(order, **extra):
            raise ValueError("declined")

        def run(text):
            open(f"met/{{text}}", "w").close()
            while len(os.listdir("met")) < {concurrency}:
                time.sleep(0.01)
            with ThreadPoolExecutor() as threads:
                threads.submit(REGISTRY["lookup"], text).result()
                threads.submit(refund, text, amount=3).exception()
            agentlens.record_usage(tokens=5, cost_usd=0.25)
            agentlens.record_usage(tokens=2)
            return text.upper()
    """
    (project.root / "met").mkdir()
    extra = f"tools: ['tools:lookup']\nconcurrency: {concurrency}\ntimeout_s: 20"
    start(project, {"bot.py": code, "tools.py": tools}, cases=24, extra=extra)
    assert project.agentlens("run", "suite.yaml").named("metrics", "pass_rate")["candidate"] == 1
    for case, trial in project.trials().items():
        lookup, refund = trial.trace.tool_calls
        assert (lookup.name, lookup.arguments, lookup.result) == ("lookup", {"order": case}, f"order {case}")
        assert (refund.arguments, refund.error) == ({"order": case, "amount": 3}, "ValueError: declined")
        assert (trial.trace.tokens, trial.trace.cost_usd, trial.trace.steps) == (7, 0.25, 3)


def test_no_trial_waits_for_a_worker_that_is_still_loading(project):
    top = "if os.path.exists('loaded'): time.sleep(600)\nlock = open('loaded', 'w')"
    start(project, {"bot.py": agent("time.sleep(0.05)", top=top)})
    assert project.agentlens("run", "suite.yaml").named("metrics", "pass_rate")["candidate"] == 1


def test_workers_that_cannot_load_again_do_not_hang_the_run(project):
    top = "assert not os.path.exists('loaded'), 'the port is taken'\nlock = open('loaded', 'w')"
    start(project, {"bot.py": agent("os._exit(1)", top=top)}, cases=3)
    result = project.agentlens("run", "suite.yaml")
    assert result.code == 3 and "the port is taken" in result.output


@pytest.mark.parametrize("own_seed", [None, "77"])
def test_the_order_of_a_set_does_not_tell_equal_sides_apart(project, own_seed):
    start(project, {"bot.py": agent("time.sleep(0.1)", "return hash('c0')")})
    env = {"PYTHONHASHSEED": own_seed} if own_seed else {}
    project.agentlens(*CHECK, env=env)
    (output,) = {trial.trace.output for side in (1, 2) for trial in project.trials(side).values()}
    if own_seed:
        assert output == int(subprocess.check_output([COMMAND[0], "-c", "print(hash('c0'))"], env=env))


def test_results_of_any_shape_are_kept(project):
    code = agent(
        "if text == 'c0': return {'output': 'C0', 'usage': {'input_tokens': 3, 'output_tokens': 4}, 'cost_usd': 0.5}",
        "if text == 'c1': return (letter for letter in 'C1')",
        "if text == 'c2': loop = [float('nan'), {1: b'x'}, '\\ud800']; loop.append(loop); return loop",
        "if text == 'c3': return {'output': 'C3', 'tokens': 'many'}",
    )
    start(project, {"bot.py": code}, cases=5)
    project.agentlens("run", "suite.yaml")
    trials = project.trials()
    assert (trials["c0"].passed, trials["c0"].trace.tokens, trials["c4"].trace.cost_usd) == (True, 7, None)
    assert trials["c1"].passed
    assert trials["c2"].trace.output == ["nan", {"1": "x"}, "?", "…"]
    assert "tokens" in trials["c3"].trace.error


def test_hooks_run_around_each_trial(project):
    hooks = "\ndef before(case): open('log', 'a').write(f'<{case}')\nasync def after(): open('log', 'a').write('>')"
    extra = "setup: bot:before\nteardown: bot:after\nconcurrency: 1"
    start(project, {"bot.py": agent("assert text != 'c1'") + hooks}, cases=2, extra=extra)
    project.agentlens("run", "suite.yaml")
    assert (project.root / "log").read_text() == "<c0><c1>"


def test_secrets_reach_no_database_log_or_report(project):
    secrets = ["from-the-environment-0123456789", "from-the-env-file-9876543210", "set-by-the-agent-5555555555"]
    top = (
        "os.environ['OWN_TOKEN'] = open('own.txt').read()\nKEYS = [os.environ[f'{n}_TOKEN'] for n in ('A', 'B', 'OWN')]"
    )
    code = agent(
        "print(KEYS)",
        "if text == 'c1': raise ValueError(KEYS)",
        "os.environ['LAZY_KEY'] = 'set-while-running-777777'",
        "return 'x' * 50 + str(KEYS) + os.environ['LAZY_KEY']",
        top=top,
    )
    start(project, {"bot.py": code, "keys.env": f"B_TOKEN={secrets[1]}", "own.txt": secrets[2]})
    arguments = ("run", "suite.yaml", "--env-file", "keys.env", "--markdown", ".agentlens/report.md")
    result = project.agentlens(*arguments, env={"A_TOKEN": secrets[0]})
    everything = project.written() + result.output + str(result.report)
    assert "[redacted]" in result.stdout
    assert not [secret for secret in (*secrets, "set-while-running") if secret[:14] in everything]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_finished_trials_and_leaves_nothing_behind(project, number):
    pids = project.root.parent / "pids"
    stuck = f"if text == 'c6': open({str(pids)!r}, 'a').write(f'{{os.getpid()}} '); time.sleep(600)"
    start(project, {"bot.py": agent(stuck)}, extra="concurrency: 2")
    running = subprocess.Popen([*COMMAND, *CHECK], cwd=project.root, env=clean_env(), stderr=subprocess.PIPE)
    wait_for(lambda: pids.exists() and len(pids.read_text().split()) == 2 and len(project.trials()) == 6)
    tree = Path(project.git("worktree", "list", "--porcelain").split("\n\n")[1].split()[1])
    running.send_signal(number)
    assert b"Traceback" not in running.communicate()[1]
    assert running.returncode == (-9 if number == signal.SIGKILL else 130)
    wait_for(lambda: not any(map(is_running, pids.read_text().split())))
    assert len(project.trials()) == 6
    assert project.agentlens("compare", "--candidate", "1", "--baseline", "2").code == 3
    if number == signal.SIGKILL:
        project.agentlens(*CHECK, "--case", "c0")
    assert not tree.exists() and len(project.git("worktree", "list").splitlines()) == 1


def test_ctrl_c_is_not_blamed_on_the_interpreter(project):
    slow = f"#!{sys.executable}\nimport time; open('asked', 'w'); time.sleep(600)"
    project.write({"bot.py": agent(), "suite.yaml": suite(), "slow": slow})
    (project.root / "slow").chmod(0o755)
    command = [*COMMAND, "run", "suite.yaml", "--python", "./slow"]
    running = subprocess.Popen(command, cwd=project.root, env=clean_env(), start_new_session=True)
    wait_for((project.root / "asked").exists)
    os.killpg(running.pid, signal.SIGINT)
    assert running.wait() == 130


def test_a_terminal_gets_a_progress_bar_and_colour(project):
    project.write({"bot.py": agent(), "suite.yaml": suite()})
    ours, theirs = pty.openpty()
    env = clean_env(TERM="xterm", NO_COLOR="")
    with subprocess.Popen([*COMMAND, "run", "suite.yaml"], cwd=project.root, env=env, stdout=theirs, stderr=theirs):
        shown = b""
        while b"pass rate is" not in shown:
            shown += os.read(ours, 65536)
    assert b"12/12" in shown and b"\x1b[1;32m" in shown
