"""The files that `init` and `demo` write."""

import io
import json
import os
import re
import shutil
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import agentlens
from agentlens.core.errors import UsageError
from agentlens.sides.git import Git
from agentlens.sides.repository import Repository

_PACKAGE = Path(__file__).resolve().parents[1]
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

_AGENT = '''\
"""A stand-in. Point `agent:` in starter.yaml at your own function, then delete this file."""

import re


def run(message: str) -> str:
    order = re.search(r"order (\\d+)", message)
    return f"I have started a refund for order {order[1]}." if order else "Hello! How can I help?"
'''
_LOCAL_ACTION = ".github/actions/agentlens"
_WORKFLOW = """\
name: AgentLens

on:
  pull_request:

permissions: {{}}

jobs:
  agentlens:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: {action}
        with:
{inputs}
        # env:
        #   OPENAI_API_KEY: ${{{{ secrets.OPENAI_API_KEY }}}}
"""
_PATCH = "faulty-change.patch"


def bundled(name: str) -> Path:
    return (_PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent) / name


def write_starter(folder: Path, agent: str | None, action: str | None) -> dict[str, bool]:
    """Each file, and whether it was written. None is ever overwritten."""
    if agent is not None and not re.fullmatch(r"[\w.]+:[\w.]+", agent):
        raise UsageError(f"--agent takes module:function, such as support.agent:run, not `{agent}`.")
    files = {SUITE: _SUITE.format(agent=agent or "starter_agent:run"), "gates.yaml": bundled("gates.yaml").read_text()}
    if agent is None:
        files["suites/starter_agent.py"] = _AGENT
    contents = {name: text.encode() for name, text in files.items()} | workflow_files(folder, SUITE, action)
    written = {name: not (folder / name).exists() for name in contents}
    for name in filter(written.get, contents):
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(contents[name])
        except OSError as error:
            raise UsageError(f"{name} cannot be written ({error.strerror}).") from None
    return written


def workflow_files(folder: Path, suite: str, action: str | None) -> dict[str, bytes]:
    """By their path from `folder`."""
    if action is not None and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+", action):
        raise UsageError(f"--action takes OWNER/REPO@REF, not `{action}`.")
    repository = Repository.find(folder)
    root = repository.root if repository else folder
    inputs = {"suite": suite, "gates": "gates.yaml", "install": _dependencies(folder)}
    inputs["working-directory"] = os.path.relpath(folder.resolve(), root).removeprefix(".")
    lines = "\n".join(f"          {name}: {json.dumps(value)}" for name, value in inputs.items() if value)
    action = action or _installed_from_github()
    workflow = _WORKFLOW.format(action=action or f"./{_LOCAL_ACTION}", inputs=lines)
    files = {".github/workflows/agentlens.yml": workflow.encode(), **({} if action else _copy_of_action())}
    return {os.path.relpath(root / name, folder.resolve()): content for name, content in files.items()}


def _dependencies(folder: Path) -> str:
    if (folder / "requirements.txt").exists():
        return "-r requirements.txt"
    project = folder / "pyproject.toml"
    return "-r pyproject.toml" if project.exists() and b"[project]" in project.read_bytes() else ""


def _installed_from_github() -> str | None:
    origin = json.loads(distribution("agentlens-gate").read_text("direct_url.json") or "{}")
    found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", origin.get("url", ""))
    return f"{found[1]}@{origin['vcs_info']['commit_id']}" if found and "vcs_info" in origin else None


def _copy_of_action() -> dict[str, bytes]:
    """A runner cannot reach a path on this machine, so the repository gets the source that is installed here."""
    package, archive = Path(agentlens.__file__).parent, io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as source:
        source.writestr("source/README.md", "# AgentLens\n")
        for top in (package, *map(bundled, ("suites", "gates.yaml", "action.yml", "pyproject.toml"))):
            for path in sorted(top.rglob("*")) or [top]:
                name = path.relative_to(top.parent)
                if path.is_file() and not {"__pycache__", "bundled"} & set(name.parts):
                    source.write(path, "source" / name)
    return {
        f"{_LOCAL_ACTION}/action.yml": bundled("action.yml").read_bytes(),
        f"{_LOCAL_ACTION}/agentlens/ci/action/install.py": (package / "ci/action/install.py").read_bytes(),
        f"{_LOCAL_ACTION}/agentlens.zip": archive.getvalue(),
    }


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
