"""The workflows that `init` writes."""

import json
import os
import re
from importlib.metadata import distribution
from pathlib import Path

from agentlens.core import locations
from agentlens.core.errors import UsageError
from agentlens.sides.dependencies import AUTO
from agentlens.sides.lock_files import nearest_project
from agentlens.sides.repository import Repository
from agentlens.starter.action_copy import FOLDER, copy_of_action

_CACHE_VERSION = "27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5"
_CHECK = """\
name: AgentLens

on:
  pull_request:
  merge_group:
  push: # Stores what the next pull requests are compared with.
    branches: {branches}

permissions: {{}}

jobs:
  agentlens:
    # A push never fails, so its job must not pass for the required check.
    name: ${{{{ github.event_name == 'push' && 'remember' || 'agentlens' }}}}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false{checkout}
      - uses: actions/cache/restore@{cache}
          restore-keys: agentlens-
      - uses: {action}
        continue-on-error: ${{{{ github.event_name == 'push' }}}}
        with:
          gates: gates.yaml
{inputs}
        # Dependabot's pull requests see only its own secrets, so add each key there too.
        # env:
        #   OPENAI_API_KEY: ${{{{ secrets.OPENAI_API_KEY }}}}
      # Other events can run a pull request's code with the default branch's cache, so they only read it.
      - if: >-
          always() && (startsWith(github.ref, 'refs/pull/')
          || github.event_name == 'merge_group' || github.event_name == 'push')
        uses: actions/cache/save@{cache}
"""
_DRIFT = """\
# Runs every case once a day, live, and fails if a pass rate has fallen. Delete this file to save those model calls.
name: AgentLens drift

on:
  schedule:
    - cron: "23 4 * * *"
  workflow_dispatch:

permissions: {{}}

jobs:
  drift:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # to tell which stored runs are this branch's
          persist-credentials: false{checkout}
      - uses: actions/cache/restore@{cache}
          restore-keys: agentlens-
      - uses: {action}
        with:
          drift: true
{inputs}
        # env:
        #   OPENAI_API_KEY: ${{{{ secrets.OPENAI_API_KEY }}}}
      - if: always()
        uses: actions/cache/save@{cache}
"""
# An entry never changes, so each attempt saves a new one, and the newest is restored.
_CACHE = """{version}
        with:
          path: {path}
          key: agentlens-${{{{ github.run_id }}}}-${{{{ github.run_attempt }}}}"""


def workflow_files(folder: Path, suite: str, action: str | None) -> dict[str, bytes]:
    """By their path from `folder`."""
    if action is not None and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+", action):
        raise UsageError(f"--action takes OWNER/REPO@REF, not `{action}`.")
    repository = Repository.find(folder)
    root = repository.root if repository else folder.resolve()
    inputs = {"suite": suite, "install": AUTO * bool(nearest_project(root, folder.resolve()))}
    inputs["working-directory"] = os.path.relpath(folder.resolve(), root).removeprefix(".")
    lines = [f"{name}: {json.dumps(value)}" for name, value in inputs.items() if value] + ["db-from-cache: true"]
    store = Path(inputs["working-directory"], locations.FOLDER).as_posix()
    action = action or _installed_from_github()
    parts = {
        "action": action or f"./{FOLDER}",
        "inputs": "\n".join(f"          {line}" for line in lines),
        "checkout": _checkout_inputs(repository),
        "cache": _CACHE.format(version=_CACHE_VERSION, path=json.dumps(store)),
        "branches": json.dumps(_default_branches(repository)),
    }
    workflows = {"agentlens": _CHECK, "agentlens-drift": _DRIFT}
    files = {f".github/workflows/{name}.yml": text.format(**parts).encode() for name, text in workflows.items()}
    # Adding files to an earlier copy would mix two versions.
    files |= {} if action or (root / FOLDER).exists() else copy_of_action()
    return {os.path.relpath(root / name, folder.resolve()): content for name, content in files.items()}


def _default_branches(repository: Repository | None) -> list[str]:
    """Without asking the remote, which may want a password."""
    recorded = repository and repository.git.attempt("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    return [recorded.removeprefix("refs/remotes/origin/")] if recorded else ["main", "master"]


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
