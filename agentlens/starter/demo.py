"""The demo's throwaway repository."""

import shutil
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.sides.git import Git
from agentlens.starter.bundled import bundled

_PATCH = "faulty-change.patch"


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
