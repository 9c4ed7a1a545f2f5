"""A repository's life: python -m benchmarks.life TOOL PROGRAM [PULL_REQUESTS].

TOOL is `agentlens` or `promptfoo`, and PROGRAM its command, which may be another release's. Run promptfoo in a network
namespace with only loopback, since it reports home even with its telemetry off.

Every tool gets the same pull requests, of three pushes each: an edit, a second of the same kind, and a comment. A
harmless one is merged and checked on main; a harmful one is closed. All runs share one store or cache.
"""

import json
import os
import random
import re
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

TOOLS = ("orders", "refunds", "stock", "billing")
RATES = [1.0] * 9 + [0.9, 0.9, 0.8]
"""Of each case: the chance that the model passes on what its tool said."""
RULE = "Quote the number."

APP = f"""
import json, os, urllib.request

PROMPT = "You help customers. {RULE} Version 0."
NOTES = {dict.fromkeys(TOOLS, "version 0")}

def call_tool(name, number):
    if name == "account":
        return "a good customer"
    return f"{{name}} has answer {{int(number) * 7}}, {{NOTES[name]}}"

def run(question):
    messages = [{{"role": "system", "content": PROMPT}}, {{"role": "user", "content": question}}]
    while True:
        body = json.dumps({{"model": "gpt-4.1-mini", "messages": messages}}).encode()
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
        message = json.load(urllib.request.urlopen(request))["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"]
        (call,) = message["tool_calls"]
        result = call_tool(call["function"]["name"], json.loads(call["function"]["arguments"])["number"])
        messages += [message, {{"role": "tool", "tool_call_id": call["id"], "content": result}}]

def call_api(prompt, options, context):
    return {{"output": run(prompt)}}
"""
CASES = [(f"Ask {TOOLS[n % len(TOOLS)]} about {n + 100}", f"{n + 100}: {7 * (n + 100)}") for n in range(len(RATES))]


class Model(BaseHTTPRequestHandler):
    """Looks up the account, then asks the tool that the question names, and then answers."""

    calls = 0

    def do_POST(self) -> None:
        Model.calls += 1
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        _, tool, _, number = messages[1]["content"].split()
        message: dict[str, object] = {"role": "assistant", "content": None}
        if len(messages) < 6:
            function = {"name": "account" if len(messages) == 2 else tool, "arguments": json.dumps({"number": number})}
            message["tool_calls"] = [{"id": f"call_{os.urandom(8).hex()}", "type": "function", "function": function}]
        else:
            told = messages[-1]["content"].split()[3].rstrip(",")
            is_right = random.random() < RATES[int(number) - 100]
            quoted = number if RULE in messages[0]["content"] else "It"
            message["content"] = f"{random.choice(('Sure.', 'Of course.'))} {quoted}: {told if is_right else 'unknown'}"
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        body = json.dumps(
            {"model": "gpt-4.1-mini", "choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}
        )
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def edited(source: str, kind: str, mark: str, tool: str) -> str:
    if kind == "prompt":
        return re.sub(r"Version \w+", f"Version {mark}", source)
    if kind == "tool":
        return re.sub(rf"('{tool}': 'version )\w+", rf"\g<1>{mark}", source)
    return f"{source}\ndef helper_{mark}():\n    pass\n"


def harmed(source: str, kind: str, generator: random.Random) -> str:
    if kind == "prompt":
        return source.replace(f" {RULE}", "")
    return source.replace("int(number) * 7", f"int(number) * (7 if number != '{100 + generator.randrange(9)}' else 8)")


class Repository:
    def __init__(self, folder: Path, tool: str, program: str, port: int) -> None:
        self.app, self._folder, self._tool, self._program = folder / "app.py", folder, tool, program
        identity = {f"GIT_{role}_{field}": "life" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
        quiet = {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")}
        own = {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "PROMPTFOO_CONFIG_DIR": str(folder / ".promptfoo")}
        self._env = os.environ | identity | quiet | own
        cases = [{"id": f"c{n}", "input": asked, "expected": said} for n, (asked, said) in enumerate(CASES)]
        tests = [{"vars": {"q": asked}, "assert": [{"type": "contains", "value": said}]} for asked, said in CASES]
        files = {
            "suite.yaml": {"agent": "app:run", "defaults": {"evaluators": ["contains"]}, "cases": cases},
            "gates.yaml": {"regressions": {"max": 0}, "case_regressions": {"max": 0}},
            "promptfooconfig.yaml": {"prompts": ["{{q}}"], "providers": ["file://app.py"], "tests": tests},
        }
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content))
        (folder / ".gitignore").write_text(".promptfoo\n__pycache__\n")
        self.git("init", "-b", "main")
        self.commit(APP)

    def git(self, *words: str) -> None:
        subprocess.run(["git", *words], cwd=self._folder, env=self._env, check=True, capture_output=True)

    def commit(self, source: str) -> None:
        self.app.write_text(source)
        self.git("add", "--all")
        self.git("commit", "--message", "A change")

    def blocks(self, base: str) -> bool:
        is_ours = self._tool == "agentlens"
        words = ["check", "suite.yaml", "--base", base, "--gates", "gates.yaml"] if is_ours else ["eval", "--no-table"]
        done = subprocess.run([self._program, *words], cwd=self._folder, env=self._env, capture_output=True, text=True)
        if done.returncode not in (0, 1 if is_ours else 100):
            raise SystemExit(done.stdout + done.stderr)
        return bool(done.returncode)


def main(tool: str, program: str, count: int) -> None:
    generator, server = random.Random(0), ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    kinds = generator.sample(["refactor", "refactor", "tool", "prompt"] * (count // 4), count)
    harmful = generator.sample([number for number, kind in enumerate(kinds) if kind != "refactor"], count // 8)
    calls, blocked, pushes = Counter[str](), Counter[str](), Counter[str]()
    with TemporaryDirectory() as folder:
        repository = Repository(Path(folder), tool, program, server.server_port)

        def check(what: str, base: str) -> None:
            before = Model.calls
            blocked[what] += repository.blocks(base)
            calls[what] += Model.calls - before
            pushes[what] += 1

        for number, kind in enumerate(kinds):
            repository.git("checkout", "-b", f"change-{number}", "main")
            source, which = repository.app.read_text(), generator.choice(TOOLS)
            source = harmed(source, kind, generator) if number in harmful else source
            for push in range(3):
                source = edited(source, kind, f"{number}_{push}", which) if push < 2 else f"{source}# Reviewed.\n"
                repository.commit(source)
                check("harmful" if number in harmful else kind, "main")
            repository.git("checkout", "main")
            if number not in harmful:
                repository.commit(source)
                if not os.environ.get("WITHOUT_MAIN"):  # A release without memory gains nothing from it.
                    check("main", "HEAD~1")
    for what in sorted(pushes):
        print(f"{what}: {pushes[what]} pushes, {calls[what]:,} model calls, {blocked[what]} blocked")
    print(f"In all: {calls.total():,} model calls")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]) if len(sys.argv) > 3 else 40)
