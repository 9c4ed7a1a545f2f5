import shutil
import subprocess
import sys

import pytest
from repos import Project, clean_env

from agentlens.core.errors import UsageError
from agentlens.sides.repository import Repository
from agentlens.sides.worktree import snapshot, worktree

HOLD_A_WORKTREE = """
from pathlib import Path
from agentlens.sides.repository import Repository
from agentlens.sides.worktree import worktree
with worktree(Repository.find(Path()), "HEAD", []) as tree:
    print(tree, flush=True)
    input()
"""


def test_interrupted_worktree_is_removed(project, repository, temporary):
    commit = project.commit({"a": "base"})
    project.write({"a": "candidate"})
    with pytest.raises(KeyboardInterrupt), worktree(repository, commit, []) as tree:
        assert (tree / "a").read_text() == "base"
        (tree / "locked/inner").mkdir(parents=True)
        (tree / "locked").chmod(0o500)
        raise KeyboardInterrupt
    assert not list(temporary.iterdir())
    assert not (project.root / ".git/worktrees").exists()


def test_only_leftovers_of_killed_runs_are_cleared(project, repository, temporary, tmp_path):
    commit = project.commit({"a": ""})
    project.git("worktree", "add", "--detach", tmp_path / "unmounted")
    shutil.rmtree(tmp_path / "unmounted")
    command, env = [sys.executable, "-c", HOLD_A_WORKTREE], clean_env(TMPDIR=str(temporary))
    with subprocess.Popen(command, cwd=project.root, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        theirs = temporary / other.stdout.readline().decode().strip()
        with worktree(repository, commit, []):
            assert Repository.find(theirs).head() == commit
        other.kill()
    with worktree(repository, commit, []):
        pass
    assert not list(temporary.iterdir())
    assert [entry.name for entry in (project.root / ".git/worktrees").iterdir()] == ["unmounted"]


def test_inside_a_hook_nothing_of_the_users_runs_or_changes(project, monkeypatch, tmp_path):
    commit = project.commit({"a": "base"})
    project.commit({"a": "candidate"})
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        project.write({f".git/hooks/{hook}": f"#!/bin/sh\ntouch {tmp_path}/ran"})
        (project.root / ".git/hooks" / hook).chmod(0o755)
    index = (project.root / ".git/index").read_bytes()
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.root / ".git/index"))
    with worktree(Repository.find(project.root), commit, []) as tree:
        assert (tree / "a").read_text() == "base"
    assert (project.root / ".git/index").read_bytes() == index
    assert not (tmp_path / "ran").exists()


def test_temporary_folder_inside_the_checkout_is_not_used(project, repository, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(project.root))
    with worktree(repository, project.commit(), []) as tree:
        assert not tree.is_relative_to(project.root)


def test_carry(project, repository, tmp_path):
    commit = project.commit({".gitignore": "*.bin\n", "data/tracked": "base"})
    project.commit({"data/tracked": "candidate", "data/added.py": "", "data/deep/index.bin": "index"})
    project.write({tmp_path / "outside": "outside"})
    for name, target in {"out": tmp_path / "outside", "in": project.root / "data/tracked", "loop": "."}.items():
        (project.root / f"data/{name}.bin").symlink_to(target)
    with worktree(repository, commit, [project.root / "data", project.root / "data/tracked"]) as tree:
        names = ("tracked", "deep/index.bin", "out.bin", "loop.bin/in.bin")
        assert [(tree / "data" / name).read_text() for name in names] == ["base", "index", "outside", "base"]
        assert not (tree / "data/added.py").exists()
        for name in names:
            (tree / "data" / name).write_text("damaged")
    assert [(project.root / "data" / name).read_text() for name in names] == [
        "candidate",
        "index",
        "outside",
        "candidate",
    ]


@pytest.mark.parametrize(("path", "message"), [("missing", "does not exist"), ("..", "outside")])
def test_bad_carry(project, repository, path, message):
    with pytest.raises(UsageError, match=message), worktree(repository, project.commit(), [project.root / path]):
        pass


def test_link_that_leaves_the_repository_still_arrives(project, repository, tmp_path):
    project.write({tmp_path / "corpus": "text"})
    (project.root / "corpus").symlink_to("../corpus")
    with worktree(repository, project.commit(), []) as tree:
        assert (tree / "corpus").read_text() == "text"


@pytest.fixture
def with_submodules(project, tmp_path):
    """The base commit of a project whose submodule has a submodule."""
    inner, outer = Project(tmp_path / "inner"), Project(tmp_path / "outer")
    inner.commit({"file": "base"})
    outer.git("submodule", "add", inner.root, "inner")
    outer.commit({"file": "base"})
    project.git("submodule", "add", outer.root, "outer")
    project.git("submodule", "update", "--init", "--recursive")
    return project.commit()


def submodule_files(tree):
    return [(tree / folder / "file").read_text() for folder in ("outer", "outer/inner")]


def test_submodules_need_no_remote(project, repository, with_submodules, tmp_path):
    for name in ("inner", "outer"):
        shutil.rmtree(tmp_path / name)
    for folder in ("outer/inner", "outer"):
        Project(project.root / folder).commit({"file": "committed"})
    project.write({"outer/inner/file": "edited"})
    configs = {path: path.read_bytes() for path in project.root.glob(".git/**/config")}
    with worktree(repository, with_submodules, []) as base, snapshot(project.root, []) as candidate:
        assert submodule_files(base) == ["base", "base"]
        assert submodule_files(candidate) == ["committed", "edited"]
    assert submodule_files(project.root) == ["committed", "edited"]
    assert {path: path.read_bytes() for path in configs} == configs
    assert not list(project.root.glob(".git/**/worktrees"))


def test_submodule_that_the_change_removed(project, repository, with_submodules, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    project.git("rm", "-q", "outer")
    with worktree(repository, with_submodules, []) as tree:
        assert submodule_files(tree) == ["base", "base"]


def test_submodule_that_the_candidate_does_without_stays_empty(with_submodules, clone):
    with worktree(Repository.find(clone().root), with_submodules, []) as tree:
        assert not list((tree / "outer").iterdir())
