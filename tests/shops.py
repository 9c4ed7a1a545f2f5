"""A small project whose agent's behaviour each test sets."""

import json

GATES = "regressions: {max: 0}\ncase_regressions: {max: 0}\n"
CHECK = ("check", "suite.yaml", "--base", "main", "--gates", "gates.yaml")


def agent(*lines, top="", signature="def run(text)"):
    """Upper-cases its input, after the given lines."""
    body = "".join(f"    {line}\n" for line in (*lines, "return text.upper()"))
    # Each worker pays for these.
    slow = [name for name in ("asyncio", "subprocess") if f"{name}." in top + body]
    return f"import {', '.join(['os', 'random', 'sys', 'time', *slow])}\n{top}\n{signature}:\n{body}"


def suite(cases=12, target="bot:run", extra="", more=""):
    rows = "".join(f"  - {json.dumps({'id': f'c{n}', 'input': f'c{n}', 'expected': f'C{n}'})}\n" for n in range(cases))
    return f"name: shop\nagent: {target}\n{extra}\ncases:\n{rows}{more}"


def start(project, files=None, **settings):
    """Commits a working agent on main."""
    return project.commit({"bot.py": agent(), "suite.yaml": suite(**settings), "gates.yaml": GATES, **(files or {})})


BREAK_C3 = "if text == 'c3': return 'wrong'"
TURN = """
def turn(counter):
    with open(counter, 'a') as file:
        file.write('.')
        return file.tell() - 1
"""
"""Counts calls where no fresh start resets the count."""
ASK = """
import json, os, urllib.request
def ask(text, **headers):
    body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}).encode()
    headers["authorization"] = "Bearer " + os.environ["OPENAI_API_KEY"]
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
