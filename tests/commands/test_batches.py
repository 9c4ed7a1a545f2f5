"""A quick agent's trials go to its workers in batches, and each is still a trial of its own."""

from collections import Counter

from shops import ASK, CHECK, agent, start, suite

RUN = ("run", "suite.yaml")
CASES = 600

IN_BATCH = """
def in_batch():
    frame = sys._getframe()
    while frame.f_code.co_name != "_answer":
        frame = frame.f_back
    return "turn" in frame.f_locals["request"]
"""


def noting(log):
    return f"open({str(log)!r}, 'a').write(f'{{text}} {{in_batch()}} {{os.getcwd()}}\\n')"


def noted(log):
    return [line.split() for line in log.read_text().splitlines()]


def test_a_crash_a_hang_a_print_and_a_model_call_are_their_own_trials(project, model, tmp_path):
    log = tmp_path / "log"
    bot = agent(
        noting(log),
        "number = int(text[1:])",
        "if number % 3 == 0: os.write(1, text.encode())",
        "if number % 200 == 150: os._exit(7)",
        "if number == 255: time.sleep(60)",
        "if number == 460: ask(text)",
        top=ASK + IN_BATCH,
    )
    project.write({"bot.py": bot, "suite.yaml": suite(CASES, extra="timeout_s: 2\nconcurrency: 2")})
    result = project.agentlens(*RUN, env=model.env)
    traces = {int(case[1:]): trial.trace for case, trial in project.trials().items()}

    assert Counter(case for case, _, _ in noted(log)) == {f"c{number}": 1 for number in range(CASES)}
    assert sum(was_in_batch == "True" for _, was_in_batch, _ in noted(log)) > 50
    assert f"{CASES} agent runs" in result.stdout
    assert {number: trace.error for number, trace in traces.items() if trace.error} == {
        **dict.fromkeys((150, 350, 550), "the process exited with code 7"),
        255: "timed out after 2 s",
    }
    assert [number for number, trace in traces.items() if trace.model_calls] == [460]
    assert traces.pop(255).printed.startswith("c255")
    assert all(trace.printed == ("" if number % 3 else f"c{number}") for number, trace in traces.items())


def test_each_side_still_goes_first_in_every_other_pair(project, tmp_path):
    log = tmp_path / "log"
    start(project, {"bot.py": agent(noting(log), top=IN_BATCH)}, cases=CASES, extra="concurrency: 1")
    project.replace("bot.py", "def run", "# A harmless change.\ndef run")
    assert project.agentlens(*CHECK).code == 0
    firsts = {case: (was_in_batch, side) for case, was_in_batch, side in reversed(noted(log))}
    assert sum(was_in_batch == "True" for was_in_batch, _ in firsts.values()) > CASES / 4
    assert list(Counter(side for _, side in firsts.values()).values()) == [CASES / 2] * 2


def test_trials_that_turn_slow_are_spread_over_the_workers_again(project):
    bot = agent("if int(text[1:]) >= 580: time.sleep(0.05); return os.getpid()")
    project.write({"bot.py": bot, "suite.yaml": suite(CASES)})
    project.agentlens(*RUN)
    slow = Counter(trial.trace.output for trial in project.trials().values() if not trial.passed)
    assert slow.total() == 20 and max(slow.values()) <= 10


def test_a_call_that_names_no_trial_still_reaches_its_own(project, model):
    child = "subprocess.run([sys.executable, '-c', 'import bot; bot.ask(\"hello\")'], check=True)"
    project.write({"bot.py": agent(f"if text == 'c460': {child}", top=ASK), "suite.yaml": suite(CASES)})
    project.agentlens(*RUN, env=model.env)
    trials = project.trials()
    assert sum(trial.passed for trial in trials.values()) == CASES
    assert [case for case, trial in trials.items() if trial.trace.model_calls] == ["c460"]
