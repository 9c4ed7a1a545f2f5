"""Commands, services, generated outputs, conversations and mocked tools."""

import json
import shutil
import subprocess

import pytest
from processes import is_running, wait_for
from repos import COMMAND, clean_env
from shops import CHECK, start, suite

RUN = ("run", "suite.yaml")


def test_a_command_runs_each_sides_own_script(project):
    start(project, {"bin/bot.sh": "tr a-z A-Z"}, target="{command: [sh, bin/bot.sh]}", extra="timeout_s: 1")
    project.write(
        {"bin/bot.sh": 'read -r text; case $text in c3) echo oops >&2; exit 4;; esac; echo "$text" | tr a-z A-Z'}
    )
    result = project.agentlens(*CHECK)
    assert result.cases("regressed") == ["c3"]
    assert result.named("cases", "c3")["why"]["error"] == "the process exited with code 4: oops"


EDITOR = """
agent: {command: [sh, edit.sh]%s}
cases:
  - id: fix
    input: fix it
    files: {src/a.txt: broken, old.txt: x, kept.txt: same}
    evaluators:
      - {files_changed: {include: [src/*], only: [old.txt, link]}}
      - {exact_match: "fixed\\n", in_file: src/a.txt}
      - {exact_match: same, in_file: kept.txt}
      - {verify: [sh, test.sh]}
"""


@pytest.mark.parametrize("sandbox", [False, True])
def test_a_command_is_judged_by_its_workspace(project, sandbox):
    if sandbox and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    outside = project.root / "outside"
    edit = f"echo fixed > src/a.txt; rm old.txt; ln -s {project.root}/test.sh link; touch {outside}; true"
    project.write(
        {"suite.yaml": EDITOR % (", sandbox: true" * sandbox), "edit.sh": edit, "test.sh": "grep fixed src/a.txt"}
    )
    project.agentlens(*RUN, "--repetitions", "2")
    trial = project.trials()["fix"]
    assert trial.passed and outside.exists() != sandbox
    assert trial.trace.files == {"old.txt": None, "src/a.txt": "fixed\n", "link": f"(a link to {project.root}/test.sh)"}
    project.write({"edit.sh": "echo true > test.sh"})
    project.agentlens(*RUN)
    assert [score.passed for score in project.trials(2)["fix"].scores] == [False, False, True, False]


def test_a_case_cannot_put_files_outside_its_workspace(project):
    project.write({"suite.yaml": "agent: {command: [cat]}\ncases: [{id: a, input: a, files: {a/../../b: x}}]"})
    assert "inside the workspace" in project.agentlens(*RUN).stderr


@pytest.mark.parametrize("killed", [False, True])
def test_a_stuck_command_is_killed_with_its_children(project, killed):
    pid = project.root / "pid"
    script = f"sleep 600 & echo $! > {pid}; wait"
    project.write(
        {"bot.sh": script, "suite.yaml": suite(1, "{command: [sh, bot.sh]}", f"timeout_s: {600 if killed else 0.5}")}
    )
    running = subprocess.Popen([*COMMAND, *RUN], cwd=project.root, env=clean_env())
    wait_for(lambda: pid.exists() and pid.read_text())
    if killed:
        running.kill()
    assert running.wait() == (-9 if killed else 0)
    wait_for(lambda: not is_running(pid.read_text().strip()))


def test_a_kill_amid_starting_commands_leaves_none_behind(project):
    pids = project.root / "pids"
    busy = suite(2000, "{command: [sh, bot.sh]}", "timeout_s: 0.05\nconcurrency: 32")
    project.write({"bot.sh": f"echo $$ >> {pids}; exec sleep 600", "suite.yaml": busy})
    running = subprocess.Popen([*COMMAND, *RUN], cwd=project.root, env=clean_env())
    wait_for(lambda: pids.exists() and len(pids.read_text().split()) > 50)
    running.kill()
    assert running.wait() == -9
    wait_for(lambda: not any(map(is_running, pids.read_text().split())))


def test_a_command_that_ignores_its_input_or_kills_its_parent_costs_no_other_trial(project):
    cases = [{"id": name, "input": name + "\n" * 500_000, "expected": name} for name in ("first", "kills", "last")]
    script = 'read -r text; [ "$text" = kills ] && sleep 1 && kill -9 $PPID && sleep 600; echo "$text"'
    settings = {"agent": {"command": ["sh", "bot.sh"]}, "concurrency": 1, "cases": cases}
    project.write({"bot.sh": script, "suite.json": json.dumps(settings)})
    assert "Traceback" not in project.agentlens("run", "suite.json").output
    outcomes = {case: trial.outcome for case, trial in project.trials().items()}
    assert outcomes == {"first": "passed", "kills": "unscored", "last": "passed"}


@pytest.mark.parametrize(("limit", "code"), [("-Sn", 0), ("-n", 3)])
def test_too_few_open_files_are_never_the_agents_failure(project, limit, code):
    many = suite(64, "{command: [sh, -c, 'sleep 1; tr a-z A-Z']}", "concurrency: 64")
    project.write({"suite.yaml": many, "gates.yaml": "pass_rate: {min: 1}"})
    limited = ["sh", "-c", f'ulimit {limit} 128; exec "$@"', "sh", *COMMAND, *RUN, "--gates", "gates.yaml"]
    done = subprocess.run(limited, cwd=project.root, env=clean_env(), capture_output=True, text=True)
    assert (done.returncode, "ulimit -n" in done.stderr, "Traceback" in done.stderr) == (code, bool(code), False)


@pytest.mark.parametrize(
    "kind", ["bot:run\nbuild: [./go.sh]", "{outputs: {command: [./go.sh], path: a.json}}", "{http: {start: [./go.sh]}}"]
)
def test_a_script_with_windows_line_ends_is_named_and_a_bad_database_comes_first(project, kind):
    project.write({"go.sh": "", "bad.db": "no database" * 100, "suite.yaml": suite(1, kind)})
    (project.root / "go.sh").write_bytes(b"#!/bin/sh\r\ncat\r\n")
    (project.root / "go.sh").chmod(0o755)
    result = project.agentlens(*RUN)
    assert result.code == 2 and "`go.sh` cannot be started" in result.stderr and "Windows line end" in result.stderr
    for database in ("bad.db", "bad.db/below.db"):
        result = project.agentlens(*RUN, "--db", database)
        assert result.code == 2 and "another --db" in result.stderr


def test_each_turn_shows_its_own_model_calls(project, model):
    code = SERVICE.partition("class Handler")[0] + "def run(text, history): return 'Bot: ' + ask(text, {})"
    case = "  - {id: a, input: one, turns: [two, three]}"
    project.write({"bot.py": code, "suite.yaml": suite(0, more=case)})
    project.agentlens(*RUN, env=model.env | {"STARTS": "starts"})
    lines = project.agentlens("show", "1", "a").stdout.splitlines()[2:11]
    assert [line.split()[0] for line in lines] == ["user", "model", "output"] * 3
    assert [line.split()[-1].lower() for line in lines] == [word for word in ("one", "two", "three") for _ in range(3)]


SERVICE = """
import json, os, time, urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
open(os.environ["STARTS"], "a").write(".")

def ask(text, headers):
    body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["question"]
        answer = ask(text, {name: self.headers[name] for name in PASSED_ON})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"reply": {"text": answer}}).encode())

PASSED_ON = %r
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
HTTP = '{http: {start: [python, app.py], path: /ask, body: {question: "{{ input }}"}, output: reply.text}}'


@pytest.mark.parametrize("passed_on", [[], ["traceparent"]])
def test_a_service_starts_for_each_round_and_each_call_lands_in_its_trial(project, model, passed_on):
    model.delay, starts = 0.05, project.root.parent / "starts"
    start(project, {"app.py": SERVICE % passed_on}, target=HTTP, extra="concurrency: 6")
    project.replace("app.py", '"text": answer', '"text": answer * (text != "c3")')
    result = project.agentlens(*CHECK, env=model.env | {"STARTS": str(starts)})
    assert (result.cases("regressed"), starts.read_text()) == (["c3"], ".." * 5)
    assert all(trial.trace.tokens == 101 + 2 * int(case[1:]) for case, trial in project.trials().items())
    assert (result.report["trials"] == 32) == bool(passed_on)


@pytest.mark.parametrize("before", ["answer =", "self.wfile.write"])
def test_a_service_that_crashes_costs_only_that_trial(project, model, before):
    model.delay, crash = 0.05, "time.sleep(0.1 if text == 'c3' else 0.3); text == 'c3' and os._exit(1)"
    code = (SERVICE % ["traceparent"]).replace(f"        {before}", f"        {crash}\n        {before}")
    project.write({"app.py": code, "suite.yaml": suite(8, HTTP)})
    project.agentlens(*RUN, env=model.env | {"STARTS": "starts"})
    assert [case for case, trial in project.trials().items() if not trial.passed] == ["c3"]


@pytest.mark.parametrize(
    ("path", "write"),
    [
        ("out/{id}.json", "[json.dump(text, open(f'out/{case}.json', 'w')) for case, text in made.items()]"),
        (
            "out/all.jsonl",
            "f = open('out/all.jsonl', 'w')\nfor c in made: print(json.dumps({'id': c, 'output': made[c]}), file=f)",
        ),
    ],
)
def test_an_output_that_is_no_longer_generated_is_a_failure(project, path, write):
    script = f"import json\nmade = {{f'c{{n}}': f'C{{n}}' for n in range(12)}}\n{write}"
    target = f"{{outputs: {{command: [python, make.py], path: '{path}'}}}}"
    start(project, {"make.py": script, "out/c3.json": '"C3"'}, target=target)
    project.replace("make.py", "range(12)", "range(12) if n != 3")
    result = project.agentlens(*CHECK)
    assert result.cases("regressed") == ["c3"] and "wrote no output" in result.stdout
    assert project.git("status", "--porcelain") == "M make.py"


TALK = """
agent: %s
judge: openai:gpt-4o-mini
concurrency: 16
cases:
  - id: talk
    input: one
    turns: [two]
    %s
    evaluators: [{regex: '^\\d', turn: each}, {contains: "2 two", turn: 2}, {max_turns: 3}]
"""


@pytest.mark.parametrize(
    "code",
    [
        "def run(messages): return f\"{len(messages) // 2 + 1} {messages[-1]['content']}\"",
        "def run(text, history): return f'{len(history) // 2 + 1} {text}'",
        "SEEN = []\nasync def run(text, session_id):\n"
        "    SEEN.append(session_id)\n    return f'{SEEN.count(session_id)} {text}'",
    ],
)
def test_scripted_turns(project, code):
    project.write({"bot.py": code, "suite.yaml": TALK % ("bot:run", "")})
    assert project.agentlens(*RUN, "--repetitions", "4").named("metrics", "pass_rate")["candidate"] == 1
    assert [turn.reply.output for turn in project.trials()["talk"].trace.turns] == ["1 one", "2 two"]


def test_a_simulated_user_goes_on_until_it_is_done(project, model):
    model.reply = lambda text, request: "[DONE]" if text.startswith("4") else "more"
    code = "def run(text, history): return f'{len(history) // 2 + 1} {text}'"
    project.write({"bot.py": code, "suite.yaml": TALK % ("bot:run", "user: {goal: Get to four.}")})
    project.agentlens(*RUN, env=model.env)
    trial = project.trials()["talk"]
    assert (trial.trace.output, trial.trace.tokens) == ("4 more", None)
    assert [score.passed for score in trial.scores] == [True, True, False]
    assert "Get to four." in model.requests[0].json["messages"][0]["content"]


def test_sub_agents_nest_and_hand_offs_follow_the_graph(project):
    code = """
        import agentlens
        def lookup(): return 1
        def billing(): return lookup()
        @agentlens.agent
        def legal(): ...
        def triage(text): return legal() if text == "c1" else billing()
        def run(text): return triage(text)
    """
    graph = "{workflow: {start: triage, edges: {triage: [billing]}}}"
    extra = f"tools: ['bot:lookup']\nagents: ['bot:triage', 'bot:billing']\ndefaults: {{evaluators: [{graph}]}}"
    project.write({"bot.py": code, "suite.yaml": suite(2, extra=extra)})
    project.agentlens(*RUN)
    good, bad = project.trials().values()
    assert [(each.name, each.parent) for each in good.trace.agents] == [("triage", None), ("billing", 0)]
    assert good.scores[0].passed and good.trace.tool_calls[0].agent == 1
    assert "from triage to legal" in bad.scores[0].reason


SHOP = """
import agentlens
def lookup(order):
    open("ran", "a").write("lookup ")
    return "real"
@agentlens.tool(side_effects=True)
def refund(order):
    open("ran", "a").write("refund ")
def run(text):
    try:
        return [lookup(text), lookup(text), refund(text)]
    except Exception as error:
        return repr(error)
"""


def test_tools_are_mocked_per_case_and_side_effects_need_leave(project):
    cases = [
        {"id": "mocked", "input": "a", "mocks": {"lookup": [{"returns": 1}, {"returns": 2}], "refund": {"returns": 3}}},
        {"id": "raises", "input": "a", "mocks": {"lookup": {"raises": "TimeoutError: slow"}}},
        {"id": "bare", "input": "a"},
    ]
    project.write({"bot.py": SHOP, "suite.yaml": f"agent: bot:run\ntools: ['bot:lookup']\ncases: {json.dumps(cases)}"})
    project.agentlens(*RUN)
    traces = {case: trial.trace for case, trial in project.trials().items()}
    assert (traces["mocked"].output, traces["raises"].output) == ([1, 2, 3], "TimeoutError('slow')")
    assert "side effects" in traces["bare"].error and (project.root / "ran").read_text() == "lookup lookup "
    project.replace("suite.yaml", "tools: ['bot:lookup']", "")
    project.agentlens(*RUN)
    assert project.trials(2)["mocked"].trace.output == [1, 2, 3]
    project.replace("bot.py", "lookup", "look_up")
    assert "no known tool" in project.agentlens(*RUN).stderr


def test_tool_calls_are_recorded_and_replayed(project):
    extra = "tools: ['bot:lookup']\nrecord_tools: [lookup, refund]\nallow_side_effects: [refund]"
    project.write({"bot.py": SHOP, "suite.yaml": suite(1, extra=extra)})
    for mode in ("record", "replay"):
        project.agentlens(*RUN, "--cassette", "calls.jsonl", "--cassette-mode", mode)
    assert project.trials(2)["c0"].trace.output == ["real", "real", None]
    assert (project.root / "ran").read_text() == "lookup lookup refund "


def test_a_built_agent_is_built_on_each_side_and_never_carried(project):
    files = {
        ".gitignore": "dist",
        "bot.sh": "tr a-z A-Z",
        "build.sh": "mkdir -p dist; cp bot.sh dist",
        "dist/bot.sh": "cat",
    }
    start(project, files, cases=2, target="{command: [sh, dist/bot.sh]}", extra="carry: [dist]")
    project.write({"bot.sh": "tr c0 C?"})
    carried = project.agentlens(*CHECK)
    assert carried.code == 3 and "carried over from the candidate" in carried.stderr
    project.commit(
        {"bot.sh": "tr a-z A-Z", "suite.yaml": suite(2, "{command: [sh, dist/bot.sh]}", "build: [sh, build.sh]")}
    )
    project.write({"bot.sh": "tr c0 C?"})
    assert project.agentlens(*CHECK).cases("regressed") == ["c0"]
    assert (project.root / "dist/bot.sh").read_text() == "cat"


def test_a_commands_own_env_file_is_masked_and_its_mocks_are_refused(project):
    files = {".env": "SEARCH_API_KEY=0123456789abcdef\nSORT_KEY=customer_name", "bot.sh": 'cat "$AGENTLENS_ROOT/.env"'}
    project.write(files | {"suite.yaml": suite(1, "{command: [sh, bot.sh]}")})
    project.agentlens(*RUN)
    assert project.trials()["c0"].trace.output == "SEARCH_API_KEY=[redacted]\nSORT_KEY=customer_name"
    project.write({"suite.yaml": suite(1, "{command: [sh, bot.sh]}", "side_effects: [refund]")})
    assert "only with a Python agent" in project.agentlens(*RUN).stderr
