"""The files that `init` and `demo` write."""

import json
import os
import re
import shutil
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.sides.git import Git
from agentlens.starter.finding import FoundAgent
from agentlens.starter.package_data import bundled
from agentlens.starter.workflow import workflow_files

SUITE = "suites/starter.yaml"

_SUITE = """\
name: starter
agent: {agent}  # module:function, sync or async; it gets each case's input
defaults:
  evaluators: [no_error]
cases:
  - id: greeting
    input: Hello!
    evaluators:
      - {{not_contains: {{value: traceback, ignore_case: true}}}}
  - id: refund
    input: I want a refund for order 1234
    evaluators:
      - {{contains: "1234"}}
"""

_SUITE_FOR_FOUND_AGENT = """\
name: starter
agent: {agent}
{deps}defaults:
  evaluators: [no_error, {{regex: '\\S', name: answers}}]
cases:  # Replace these with what your users ask, and add checks such as `contains` and `tool_sequence`.
  - id: greeting
    input: {greeting}
  - id: abilities
    input: {abilities}
"""

_AGENT = '''\
"""A stand-in. Point `agent:` in starter.yaml at your own function, then delete this file."""

import re


def run(message: str) -> str:
    order = re.search(r"order (\\d+)", message)
    return f"I have started a refund for order {order[1]}." if order else "Hello! How can I help?"
'''
_PATCH = "faulty-change.patch"


def _suite_for(found: FoundAgent) -> str:
    def as_input(text: str) -> str:
        return json.dumps(dict.fromkeys(found.inputs, text)) if found.inputs else text

    wanted = found.deps_type and f"# deps: module:function  # Name one that returns a {found.deps_type}.\n"
    return _SUITE_FOR_FOUND_AGENT.format(
        agent=found.target,
        deps=f"deps: {found.deps}\n" if found.deps else wanted or "",
        greeting=as_input("Hello!"),
        abilities=as_input("What can you do for me?"),
    )


def write_starter(folder: Path, agent: str | FoundAgent | None, action: str | None) -> dict[str, bool]:
    """Each file, and whether it was written. None is ever overwritten."""
    if isinstance(agent, str) and not re.fullmatch(r"[\w.]+:[\w.]+", agent):
        raise UsageError(f"--agent takes module:function, such as support.agent:run, not `{agent}`.")
    suite = _suite_for(agent) if isinstance(agent, FoundAgent) else _SUITE.format(agent=agent or "starter_agent:run")
    files = {SUITE: suite, "gates.yaml": bundled("gates.yaml").read_text()}
    if agent is None:
        files["suites/starter_agent.py"] = _AGENT
    contents = {name: text.encode() for name, text in files.items()} | workflow_files(
        folder, os.path.dirname(SUITE), action
    )
    written = {name: not (folder / name).exists() for name in contents}
    for name in filter(written.get, contents):
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(contents[name])
        except OSError as error:
            raise UsageError(f"{name} cannot be written ({error.strerror}).") from None
    return written


def build_demo(folder: Path) -> str:
    """A sound `main`, and a faulty branch checked out. Returns the branch's diff."""
    if not shutil.which("git"):
        raise UsageError("The demo needs `git` on PATH. Install git.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is in use. Name a new or empty folder.")
    shutil.copytree(bundled("suites"), folder / "suites", ignore=shutil.ignore_patterns("__pycache__", _PATCH))
    shutil.copy(bundled("gates.yaml"), folder)
    identity = {f"GIT_{role}_{field}": "demo" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
    git = Git(folder, identity)
    git.output("init")
    git.output("symbolic-ref", "HEAD", "refs/heads/main")
    git.output("add", "--all", "--force")
    git.output("commit", "--no-gpg-sign", "--message", "Add the support agent")
    git.output("checkout", "-b", "tidy-up")
    git.output("apply", bundled("suites") / _PATCH)
    git.output("commit", "--no-gpg-sign", "--all", "--message", "Tidy up the return policy")
    diff = git.text("diff", "--no-ext-diff", "--no-color", "--unified=1", "main").splitlines()
    return "\n".join(line for line in diff if not line.startswith(("diff ", "index ", "--- ", "+++ ", "@@")))
