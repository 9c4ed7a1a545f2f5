"""The workflow that `init` writes."""

import io
import json
import os
import re
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import agentlens
from agentlens.core.errors import UsageError
from agentlens.sides.repository import Repository
from agentlens.starter.package_data import bundled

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
