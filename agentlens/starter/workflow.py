"""The workflow that `init` writes."""

import json
import os
import re
from importlib.metadata import distribution
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.sides.dependencies import AUTO
from agentlens.sides.lock_files import nearest_project
from agentlens.sides.repository import Repository
from agentlens.starter.action_copy import FOLDER, copy_of_action

_WORKFLOW = """\
name: AgentLens

on:
  pull_request:
  merge_group:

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
          persist-credentials: false{checkout}
      - uses: {action}
        with:
{inputs}
        # Dependabot's pull requests see only its own secrets, so add each key there too.
        # env:
        #   OPENAI_API_KEY: ${{{{ secrets.OPENAI_API_KEY }}}}
"""


def workflow_files(folder: Path, suite: str, action: str | None) -> dict[str, bytes]:
    """By their path from `folder`."""
    if action is not None and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+", action):
        raise UsageError(f"--action takes OWNER/REPO@REF, not `{action}`.")
    repository = Repository.find(folder)
    root = repository.root if repository else folder.resolve()
    inputs = {"suite": suite, "gates": "gates.yaml", "install": AUTO * bool(nearest_project(root, folder.resolve()))}
    inputs["working-directory"] = os.path.relpath(folder.resolve(), root).removeprefix(".")
    lines = "\n".join(f"          {name}: {json.dumps(value)}" for name, value in inputs.items() if value)
    action = action or _installed_from_github()
    workflow = _WORKFLOW.format(action=action or f"./{FOLDER}", inputs=lines, checkout=_checkout_inputs(repository))
    # Adding files to an earlier copy would mix two versions.
    copy = {} if action or (root / FOLDER).exists() else copy_of_action()
    files = {".github/workflows/agentlens.yml": workflow.encode(), **copy}
    return {os.path.relpath(root / name, folder.resolve()): content for name, content in files.items()}


def _checkout_inputs(repository: Repository | None) -> str:
    """Without these, a change to a large file or a submodule would reach neither side."""
    if repository is None:
        return ""
    lines = ["lfs: true"] * bool(repository.git.records("ls-files", "--", ":(attr:filter=lfs)"))
    lines += ["submodules: recursive # private ones need a `token`"] * (repository.root / ".gitmodules").exists()
    return "".join(f"\n          {line}" for line in lines)


def _installed_from_github() -> str | None:
    origin = json.loads(distribution("agentlens-gate").read_text("direct_url.json") or "{}")
    found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", origin.get("url", ""))
    return f"{found[1]}@{origin['vcs_info']['commit_id']}" if found and "vcs_info" in origin else None
