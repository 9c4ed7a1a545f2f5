"""Stored trajectories answer a trial until its first request that none has."""

import asyncio
import json
import os
import time
import uuid
from collections import Counter
from datetime import date, timedelta
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from clusters import cluster
from repos import clean_env
from sdk_agents import PYTHON
from shops import ASK, start

from agentlens.cluster.client import on_cluster
from agentlens.core.errors import UsageError
from agentlens.core.options import Options
from agentlens.runner.runner import Runner, open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.side import at_commit, working_tree
from agentlens.store import open_store

TOOL_AGENT = """
import datetime, json, os, urllib.request, uuid
def post(messages):
    tools = [{"type": "function", "function": {"name": "lookup"}}]
    body = json.dumps({"model": "gpt-4o-mini", "messages": messages, "tools": tools}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "x-session": str(uuid.uuid4())}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]
def run(text):
    messages = [{"role": "system", "content": "Be brief and kind."}, {"role": "user", "content": text}]
    call = post(messages)
    call["tool_calls"][0]["id"] = own = "call_" + os.urandom(6).hex()
    result = "found it"
    return post([*messages, call, {"role": "tool", "tool_call_id": own, "content": result}])["content"]
"""


@pytest.fixture
def play(project, model, monkeypatch):
    """Runs one command's steps, and returns its trials, its spend and how many calls the model got."""
    monkeypatch.chdir(project.root)
    for name in os.environ.keys() - clean_env().keys():
        monkeypatch.delenv(name)
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)

    async def command(checkout, store, sides, depth, purpose, remembered):
        finished = []
        async with open_runner(sides[0], finished.extend) as runner:
            runner.trajectories = store.trajectories("shop", checkout.options.cache_max_age)
            runner.replays, runner.remembered = True, set(remembered)
            for side in sides:
                await runner.start(side)
            for level in range(1, depth + 1):
                await runner.run(purpose, {side: np.full(len(checkout.cases), level) for side in sides})
        trials = sorted((trial for _, trial, _ in finished), key=lambda trial: (trial.case, trial.repetition))
        return trials, runner

    def play(depth=1, purpose="screen", base=False, remembered=(), address=None, db=".agentlens/agentlens.db", **given):
        options, before = Options(**given), len(model.requests)
        checkout = Checkout(Path("suite.yaml"), on_cluster(options, address) if address else options)
        with open_store(db, create=True) as store, at_commit(checkout, project.git("rev-parse", "HEAD")) as old:
            sides = [working_tree(checkout), *[old] * base]
            trials, runner = asyncio.run(command(checkout, store, sides, depth, purpose, remembered))
        return SimpleNamespace(
            trials=trials,
            traces=[trial.trace for trial in trials],
            names=[trial.trace.trajectory for trial in trials],
            spend=runner.spend,
            stopped=runner.budget.stopped,
            calls=len(model.requests) - before,
        )

    return play


def numbered(model):
    numbers = count()
    model.reply = lambda text, request: f"{text.upper()} {next(numbers)}"


def test_a_refactor_replays_every_trajectory_once_newest_first_and_then_goes_live(project, model, play):
    numbered(model)
    model.delay = 0.03
    start(project, {"bot.py": TOOL_AGENT}, cases=1)
    first = play(3, "confirm")
    project.replace("bot.py", "result", "outcome")
    again = play(4, "solo")
    assert (again.calls, again.spend.trials, again.spend.replayed_trials) == (2, 4, 3)
    assert again.names[:3] == first.names[::-1] and again.names[3] not in first.names
    assert [trace.output for trace in again.traces] == ["C0 2", "C0 1", "C0 0", "C0 3"]
    assert [trace.replays_left for trace in again.traces] == [2, 1, 0, 0]
    assert again.traces[0].cost_usd == first.traces[2].cost_usd == pytest.approx(again.spend.usd)
    assert again.traces[0].latency_ms > 60 and again.spend.oldest_answer and not again.spend.first_difference
    assert play(1, "confirm").calls == play(1, "look").calls == play(cache_max_age=1e-9).calls == 2


def test_a_change_goes_live_where_it_matters_and_the_difference_is_told(project, model, play):
    start(project, {"bot.py": TOOL_AGENT}, cases=3)
    first = play()
    project.replace("bot.py", "found it", "lost it")
    tool = play()
    assert (tool.calls, tool.spend.calls.replayed, tool.spend.replayed_trials) == (3, 3, 0)
    assert not set(tool.names) & set(first.names)
    difference = tool.spend.first_difference
    assert (difference.stored, difference.sent, difference.cases) == ("found", "lost", 3)
    project.replace("bot.py", "and kind", "and rude")
    prompt = play()
    difference = prompt.spend.first_difference
    assert (prompt.calls, difference.stored, difference.sent) == (6, "kind", "rude")
    assert difference.after.endswith("Be brief and ")
    project.git("checkout", "bot.py")  # Its trajectory is not the newest that begins so, and it moves there.
    back = play()
    assert (back.calls, back.names, [trace.replays_left for trace in back.traces]) == (0, first.names, [0, 0, 0])


def test_identical_answers_count_once_and_both_sides_take_the_same(project, model, play):
    start(project, {"bot.py": PYTHON["urllib"]}, cases=1)
    shared = play(base=True)
    assert (shared.calls, len(set(shared.names))) == (2, 2)
    newest = play(2, "confirm").names[-1]
    both = play(base=True)
    assert (both.calls, both.names, both.traces[0].replays_left) == (0, [newest, newest], 0)
    assert play(remembered=shared.names[:1]).names == shared.names[:1]


def asking(prompt):
    return f"import datetime, time, uuid\n{ASK}\ndef run(text):\n    said = {prompt}\n    return [said, ask(said)]\n"


def test_the_runs_own_ids_and_times_are_replayed_and_echoed_anew(project, model, play):
    model.reply = lambda text, request: text
    prompt = (
        "f'{text} {uuid.uuid4()} req_{uuid.uuid4().hex}\\n{datetime.datetime.now()} {time.time()} '"
        " + datetime.datetime.now(datetime.timezone.utc).isoformat() + time.strftime(' %A, %B %d, %Y at %I:%M:%S %p')"
    )
    start(project, {"bot.py": asking(prompt)}, cases=2)
    first, again = play(), play()
    assert (again.calls, again.names) == (0, first.names)
    for old, new in zip(first.traces, again.traces, strict=True):
        assert old.output[0] != new.output[0] == new.output[1]


ORDER, OTHER = (str(uuid.UUID(int=number * 0x1234567890ABCDEF1234567, version=4)) for number in (77, 99))
TODAY = date.today()


@pytest.mark.parametrize(
    ("before", "after", "runs"),
    [
        ("'Sale ends 2020-03-01'", "'Sale ends 2020-03-02'", 1),
        ("str(datetime.date.today())", "str(datetime.date.today() + datetime.timedelta(days=2))", 1),
        ("str(datetime.datetime.now())", "str(datetime.datetime.now() - datetime.timedelta(hours=1))", 1),
        (repr(ORDER), repr(OTHER), 1),
        (repr(ORDER), "str(uuid.uuid4())", 1),
        # As from a database: in no file, but the same in two runs.
        (f"{ORDER[::-1]!r}[::-1]", f"{OTHER[::-1]!r}[::-1]", 2),
        ("' '.join([str(uuid.uuid4())] * 2)", "f'{uuid.uuid4()} {uuid.uuid4()}'", 1),
        ("str(uuid.uuid5(uuid.NAMESPACE_DNS, 'a'))", "str(uuid.uuid5(uuid.NAMESPACE_DNS, 'b'))", 1),
    ],
)
def test_a_date_or_id_that_means_something_is_not_replayed(project, model, play, before, after, runs):
    start(project, {"bot.py": asking(before)}, cases=1)
    play(runs, "confirm")
    project.write({"bot.py": asking(after)})
    changed = play()
    assert (changed.calls, changed.spend.first_difference.cases) == (1, 1)


def test_on_another_day_todays_date_is_replayed_but_not_what_the_model_made_of_it(project, model, play, monkeypatch):
    tomorrow = TODAY + timedelta(days=1)
    model.reply = lambda text, request: f"Come on {tomorrow}" if "c1" in text else text
    prompt = "f\"{text}: today is {datetime.date.fromtimestamp(float(os.environ['NOW']))}\""
    start(project, {"bot.py": asking(prompt)}, cases=2)
    monkeypatch.setenv("NOW", str(int(time.time())))
    play()
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 3 * 86_400)
    monkeypatch.setenv("NOW", str(int(time.time())))
    later = play()
    assert [trace.model_calls[0].source for trace in later.traces] == ["replayed", "live"]
    assert later.traces[0].output[1] == f"c0: today is {TODAY + timedelta(days=3)}"


def test_an_id_that_a_stream_cuts_in_pieces_is_echoed_anew(project, model, play):
    model.reply = lambda text, request: text
    code = PYTHON["anthropic"].replace("def run(", "def inner(")
    code += "import uuid\ndef run(text):\n    said = str(uuid.uuid4())\n    return [said, inner(said)]\n"
    start(project, {"bot.py": code}, cases=1)
    play()
    again = play()
    said, answer = again.traces[0].output
    assert (again.calls, answer, again.traces[0].tool_calls[0].arguments) == (0, said, {"order": said})


def test_a_simulated_user_and_a_judge_replay_without_the_cache(project, model, play):
    numbers = count()
    model.reply = lambda text, request: json.dumps({"pass": True, "reason": str(next(numbers))})
    case = "  - {id: chat, input: hi, user: {goal: Ask., max_turns: 2}, evaluators: [{judge: It helps.}]}\n"
    code = f"{ASK}\ndef run(text, history=None):\n    return ask(str(text))\n"
    start(project, {"bot.py": code}, cases=0, extra="judge: openai:gpt-4o-mini", more=case)
    first, again = play(2, "confirm"), play(2)
    assert (first.calls, again.calls, again.spend.usd) == (8, 0, 0)
    assert [trial.scores for trial in again.trials] == [trial.scores for trial in first.trials[::-1]]
    project.replace("suite.yaml", "It helps.", "It is kind.")
    assert [play(2).calls, play(2).calls] == [2, 0]


def test_secrets_outages_and_state_leave_no_trajectory(project, model, play, monkeypatch):
    secret = "tok-9f8Zq7Lw2Xc4Vb6Nm1"
    monkeypatch.setenv("SHOP_TOKEN", secret)
    model.reply = lambda text, request: secret if "c0" in text else "fine"
    model.trouble = lambda request: b"down" in request.body and (503, {}, {"retry-after": "0"})
    code = f"""{ASK}
def run(text):
    if text == 'c1':
        try: ask('down')
        except Exception: pass
    if text == 'c2':
        body = json.dumps({{"model": "gpt-4o-mini", "input": text, "previous_response_id": "r"}}).encode()
        urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/responses", body)).read()
    return ask(text + ' old ' + os.environ['SHOP_TOKEN'])
"""
    start(project, {"bot.py": code}, cases=4)
    play()
    with open_store(".agentlens/agentlens.db") as store:
        stored = store.trajectories("shop", 1)
        assert [len(stored.of_case(f"c{number}")) for number in range(4)] == [0, 0, 0, 1]
    project.replace("bot.py", "' old '", "' new '")
    project.replace("bot.py", "['SHOP_TOKEN'])", "['SHOP_TOKEN'] + '!')")
    difference = play(cases=["c3"]).spend.first_difference
    assert (difference.stored, difference.sent) == ("old [redacted]", "new [redacted]!")


def test_max_trials_counts_only_what_is_paid_for(project, model, play):
    start(project, {"bot.py": asking("text")}, cases=6)
    play()
    project.write({"bot.py": asking("text + '!' * (text in ('c4', 'c5'))")})
    short = play(max_trials=1, concurrency=1)
    assert (short.calls, len(short.trials), short.spend.trials, short.stopped) == (1, 5, 5, "it reached --max-trials 1")
    enough = play(max_trials=1)
    assert (enough.calls, enough.spend.trials, enough.spend.replayed_trials, enough.stopped) == (1, 6, 5, None)


def test_a_cluster_replays_and_brings_new_trajectories_home(project, model, play, tmp_path):
    numbered(model)
    start(project, {"bot.py": TOOL_AGENT}, cases=4)
    with cluster(2, tmp_path, clean_env(**model.env)) as (address, _):
        first = play(2, "confirm", address=address)
        project.replace("bot.py", '"found it"', "'lost it' if text == 'c0' else 'found it'")
        again = play(2, "solo", address=address, max_trials=2)
    assert (again.calls, again.spend.trials, again.spend.replayed_trials, again.stopped) == (2, 8, 6, None)
    assert Counter(again.names[2:]) == Counter(first.names[2:]) and again.spend.first_difference.sent == "lost"
    assert play(2).calls == 0


def test_an_error_in_a_trial_is_not_taken_for_ctrl_c(project, play, monkeypatch):
    def refuse(*given):
        raise UsageError("cannot be written")

    start(project, cases=1)
    monkeypatch.setattr(Runner, "keep", refuse)
    with pytest.raises(UsageError, match="cannot be written"):
        play()
