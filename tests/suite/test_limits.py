"""The real command, at the limits of docs/suites.md, with too little memory and time to get by without them."""

import gzip
import subprocess
import zipfile

import pytest
from repos import COMMAND, clean_env

from agentlens.suite.parsing import cases, json_text, problems, tables, yaml_text

MIB = 2**20
DEEP = "[" * 50_000 + "]" * 50_000


@pytest.fixture
def capped(folder):
    def run(*args):
        # macOS refuses a cap on memory.
        capping = ["sh", "-c", 'ulimit -v 2097152 2>/dev/null; ulimit -t 60; exec "$@"', "sh"]
        env = clean_env(OPENBLAS_NUM_THREADS="1", COLUMNS="300")
        done = subprocess.run([*capping, *COMMAND, *args], env=env, capture_output=True, text=True, timeout=180)
        assert "agentlens/cli/" not in done.stderr, done.stderr
        return done.returncode, done.stdout + done.stderr

    return run


def aliases(levels):
    tens = (f"x-{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 10)}]\n" for level in range(1, levels + 1))
    return "x-0: &a0 text\n" + "".join(tens)


def like_chain(length, expected):
    links = (f"- {{id: c{number + 1}, input: x, like: c{number}}}\n" for number in range(length))
    return f"- {{id: c0, input: x, expected: {expected}}}\n" + "".join(links)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", lambda: DEEP, "more than 100 levels"),
        ("a.jsonl", lambda: f'{{"input": {DEEP}}}', "more than 100 levels"),
        ("a.csv", lambda: f"id,input,metadata\na,b,{DEEP}", "more than 100 levels"),
        ("a.yaml", lambda: aliases(9), "aliases expand to more than 256 MiB"),
        ("a.csv", lambda: "id,input,metadata\n" + "".join(f'{n},b,"{aliases(6)}"\n' for n in range(2000)), "256 MiB"),
        ("a.json", lambda: "[" + "[]," * 40_000_000 + "[]]", "more than 4,000,000 values"),
        ("a.yaml", lambda: like_chain(50_000, "x" * MIB), "`like` repeats more than 1 GiB"),
        ("a.yaml", lambda: "{id: a, input: b, evaluators: {regex: '((a{999}){999}){999}'}}", "200,000 repeats"),
    ],
)
def test_cases_past_a_limit_are_refused(folder, capped, name, content, message):
    folder.write("suite.yaml", f"agent: builtins:str\ncases: {name}")
    path = folder.write(name, content().encode())
    code, output = capped("run", "suite.yaml")
    path.unlink()
    assert code == 2 and output.startswith(f"{name}:") and message in output


def test_a_file_past_the_size_limit_is_refused(folder, capped):
    with folder.write("suite.yaml", "").open("wb") as file:
        file.truncate(128 * MIB + 1)
    assert capped("run", "suite.yaml") == (
        2,
        "suite.yaml: the file is larger than 128 MiB; split it, or leave some of it out.\n",
    )


@pytest.mark.parametrize(
    ("module", "limit", "name", "text"),
    [
        (yaml_text, "MAX_VALUES", "a.yaml", "- {id: ID, input: x}\n"),
        (json_text, "MAX_VALUES", "a.jsonl", '{"id": ID, "input": [ID, "a, b"]}\n'),
        (problems, "MAX_VALUES", "a.jsonl", '{"id": ID, "input": 1}\n'),
        (tables, "MAX_VALUES", "a.csv", "id,input\nID,x\n"),
        (cases, "MAX_CASES", "a.csv", "id,input\nID,x\n"),
    ],
)
def test_the_counts_that_take_long_to_reach(folder, monkeypatch, module, limit, name, text):
    monkeypatch.setattr(module, limit, 6)
    assert len(folder.cases_in(name, text.replace("ID", "1"))) == 1
    many = text.replace("[ID", "[1, 2, 3").replace("ID", "%d")
    assert "more than" in folder.refusal(folder.cases_in, name, "".join(many % number for number in range(7)))


def test_large_suites_below_the_limits_run(folder, capped):
    merges = ", ".join(f"{{k{number}: 1}}" for number in range(100_000))
    folder.write("chain.yaml", like_chain(5000, "x"))
    folder.write("merges.yaml", f"{{id: merged, input: x, metadata: {{<<: [{merges}]}}}}")
    own = f"{{id: aliased, input: *a5}}, {{id: deep, input: {'[' * 95}{']' * 95}}}"
    folder.write("suite.yaml", f"{aliases(5)}agent: agent:run\ncases: [chain.yaml, merges.yaml, {own}]")
    folder.write("agent.py", "def run(given): return given")
    chosen = (word for case in ("c5000", "merged", "aliased", "deep") for word in ("--case", case))
    folder.write("gates.yaml", "pass_rate: {min: 1}")
    code, output = capped("run", "suite.yaml", "--gates", "gates.yaml", *chosen)
    assert code == 0 and "4 cases" in output


def test_an_agents_excesses_cost_only_their_own_trials(folder, capped):
    agent = """
        def run(given):
            value = [1]
            for _ in range({"shared": 60, "deep": 5000}.get(given, 0)):
                value = [value] * (2 if given == "shared" else 1)
            for _ in range(20_000 * (given == "loud")):
                print("x" * 10_000)
            return {"huge": "x" * (65 << 20), "long": [1] * 1_000_000, "slow": "a" * 80 + "!"}.get(given, value)
    """
    checks = dict.fromkeys(("shared", "deep", "loud", "huge"), "no_error")
    checks |= {
        "long": "{json_schema: {items: {type: string}}}",
        "slow": "{regex: {pattern: '^(a|aa)+$', timeout_s: 0.1}}",
    }
    listed = ", ".join(f"{{id: {name}, input: {name}, evaluators: {check}}}" for name, check in checks.items())
    folder.write("agent.py", agent)
    folder.write("suite.yaml", f"agent: agent:run\nconcurrency: 1\ncases: [{listed}]")
    _, output = capped("run", "suite.yaml")
    for message in ("repeats its own parts", "the limit is 64 MiB", "and many more", "ran for more than 0.1 s"):
        assert message in output
    assert "40.0%" in output


_SERVICE = """
import json, os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.send_response(200); self.send_header("Content-Type", "application/json"); self.end_headers()
        while given == "endless":
            self.wfile.write(b"x" * 2**20)
        self.wfile.write(b"[" * 50_000 + b"]" * 50_000 if given == "deep" else b"1")
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
_COMMAND = """
given = input()
while given == "endless":
    print("x" * 2**20)
print('{"steps": 1, "output": %s}' % ("[" * 50_000 + "]" * 50_000 if given == "deep" else 1))
"""


@pytest.mark.parametrize(
    ("kind", "code"),
    [("{http: {start: [python, bot.py]}}", _SERVICE), ("{command: [python, bot.py]}", _COMMAND)],
    ids=["service", "command"],
)
def test_a_programs_endless_or_deep_answer_costs_only_its_own_trial(folder, capped, kind, code):
    listed = ", ".join(f"{{id: {name}, input: {name}, expected: 1}}" for name in ("endless", "deep", "plain"))
    folder.write("bot.py", code)
    folder.write("suite.yaml", f"agent: {kind}\ncases: [{listed}]")
    code, output = capped("run", "suite.yaml")
    assert code == 0 and "over the limit of 64 MiB" in output and "✗ deep" in output and "33.3%" in output


def test_compressed_results_past_the_limit_are_refused(folder, capped):
    folder.write("a.gz", gzip.compress(b" " * 10 * MIB) * 300)
    with zipfile.ZipFile("a.eval", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as log:
        log.writestr("header.json", b" " * (256 * MIB + 1))
    for command in (["archive", "a.gz"], ["results", "a.eval", "--name", "a"]):
        code, output = capped("import", *command)
        assert code == 2 and "unpacks to more than 256 MiB" in output


REFS = "".join(f"d{n + 1}:\n" + f"- $ref: '#/d{n}'\n" * 10 for n in range(9))


@pytest.mark.parametrize(
    ("kind", "name", "content", "message"),
    [
        (
            "results",
            "a.csv",
            "case,trials,passes\n" + "".join(f"{n},1000,5\n" for n in range(1001)),
            "1,000,000 trials",
        ),
        ("results", "a.json", DEEP, "is neither"),
        ("evalgate", "a.yml", aliases(9), "aliases expand"),
        ("promptfoo", "a.yaml", f"prompts: [x]\nd0: [1]\n{REFS}", "more than 1,000,000 values"),
    ],
    ids=["trials", "nesting", "aliases", "references"],
)
def test_imports_past_a_limit_are_refused(folder, capped, kind, name, content, message):
    folder.write(name, content)
    code, output = capped("import", kind, name, "--name" if kind == "results" else "--out", "suite.yaml")
    assert code == 2 and message in output
