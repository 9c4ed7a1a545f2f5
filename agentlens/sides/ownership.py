"""Lets git open a job's workspace in a container, whose user is not the one who owns the folder."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

from agentlens.sides.git import Git

_WORKSPACES = {"GITHUB_ACTIONS": "GITHUB_WORKSPACE", "GITLAB_CI": "CI_PROJECT_DIR"}
_FILE = "agentlens-gitconfig"


def trust_workspace(root: Path) -> None:
    """For this process and its children, and only for a repository that the job itself has checked out."""
    env = os.environ
    workspaces = [Path(env[name]).resolve() for sign, name in _WORKSPACES.items() if env.get(sign) and env.get(name)]
    is_foreign = any(path.stat().st_uid != os.geteuid() for path in (root, root / ".git"))
    if not (is_foreign and any(map(root.is_relative_to, workspaces))):
        return
    # Before 2.38, git takes this setting from no variable or option, only from the user's or the system's file.
    if not env.get("GIT_CONFIG_GLOBAL", "").endswith(_FILE):
        env["GIT_CONFIG_GLOBAL"] = str(_in_place_of_users_settings())
    for folder in (root, *_submodules(root)):
        _add(Path(env["GIT_CONFIG_GLOBAL"]), "safe.directory", folder)


def _in_place_of_users_settings() -> Path:
    file, env = Path(tempfile.mkdtemp(), _FILE), os.environ
    atexit.register(shutil.rmtree, file.parent, ignore_errors=True)
    usual = Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/config"), Path.home() / ".gitconfig"
    for included in [Path(env["GIT_CONFIG_GLOBAL"]).absolute()] if env.get("GIT_CONFIG_GLOBAL") else usual:
        _add(file, "include.path", included)
    return file


def _add(file: Path, key: str, value: Path) -> None:
    Git(file.parent).output("config", "--file", file, "--add", key, value)


def _submodules(root: Path) -> list[Path]:
    listing = Git(root).attempt("config", "-z", "--file=.gitmodules", "--get-regexp", r"\.path$") or ""
    declared = [(root / entry.partition("\n")[2]).resolve() for entry in listing.split("\0") if entry]
    inside = [folder for folder in declared if root in folder.parents and (folder / ".git").exists()]
    return [each for folder in inside for each in (folder, *_submodules(folder))]
