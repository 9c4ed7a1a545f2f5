from pathlib import Path

import pytest
from repos import Project

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.sides.repository import Repository, uncommitted_paths

SUITE = "".join(f"- id: case {number}\n" for number in range(20))


def test_find(project, tmp_path):
    project.write({"apps/bot/agent.py": ""})
    repository = Repository.find(project.root / "apps/bot")
    assert (repository.root, repository.head()) == (project.root, None) and uncommitted_paths(repository)
    head = project.commit()
    assert (repository.head(), uncommitted_paths(repository)) == (head, [])
    assert Repository.find(tmp_path) is None


def test_unknown_revision(project, repository, clone):
    project.commit()
    with pytest.raises(NoVerdict, match="Did you mean `main`"):
        repository.resolve("mian")
    with pytest.raises(UsageError):
        repository.resolve("--all")
    cloned = Repository.find(clone().root)
    project.git("branch", "release")
    with pytest.raises(NoVerdict, match="Did you mean `release`"):
        cloned.resolve("relaese")
    with pytest.raises(NoVerdict, match="could not be fetched"):
        cloned.resolve("1" * 40)


def test_fetching_leaves_a_full_clone_full_and_its_refs_alone(project, clone):
    project.commit()
    copy = clone()
    refs = copy.git("for-each-ref")
    project.git("switch", "-c", "release")
    tagged = project.commit({"a": ""})
    project.git("tag", "-a", "v1", "-m", "v1")
    tip = project.commit({"b": ""})
    repository = Repository.find(copy.root)
    assert [repository.resolve(ref) for ref in ("v1", "release", "origin/release")] == [tagged, tip, tip]
    assert copy.git("rev-parse", "--is-shallow-repository") == "false"
    assert copy.git("for-each-ref") == refs


def test_what_the_clone_has_needs_no_remote(project, clone, tmp_path):
    head = project.commit()
    project.git("branch", "release")
    copy = clone()
    copy.git("remote", "set-url", "origin", tmp_path / "gone")
    repository = Repository.find(copy.root)
    assert repository.resolve("release") == repository.default_base() == head


def test_merge_commit_at_depth_one(project, clone):
    first = project.commit()
    project.git("switch", "-c", "feature")
    feature = project.commit({"a": ""})
    project.git("switch", "main")
    main = project.commit({"b": "main"})
    project.git("merge", "feature", "-m", "merge\n\nparent of nothing")
    repository = Repository.find(clone("--depth=1").root)
    assert repository.parents(repository.head()) == [main, feature]
    assert repository.read(repository.resolve(main), "b") == b"main"
    assert repository.resolve("HEAD~2") == first


def test_default_base_deepens_a_shallow_clone(project, clone):
    project.git("switch", "-c", "production")
    project.commit()
    fork = project.commit({"a": ""})
    project.git("switch", "-c", "feature")
    for _ in range(40):
        project.git("commit", "--allow-empty", "-m", "step")
    project.git("switch", "production")
    project.commit({"b": ""})
    copy = clone("--depth=1", "--branch=feature")
    copy.commit({"unpushed": ""})
    assert Repository.find(copy.root).default_base() == fork


def test_default_base_without_a_remote(project, repository):
    with pytest.raises(NoVerdict, match="no commit"):
        repository.default_base()
    fork = project.commit()
    project.git("switch", "-c", "feature")
    project.commit({"a": ""})
    assert repository.default_base() == fork
    project.git("switch", "--orphan", "unrelated")
    project.commit({"b": ""})
    with pytest.raises(NoVerdict, match="no commit in common"):
        repository.default_base()


def test_read_and_files(project, repository):
    (project.root / "link").symlink_to("suites/é b.yaml")
    commit = project.commit({"suites/é b.yaml": "old\n\n"})
    project.write({"suites/é b.yaml": "new"})
    assert repository.files(commit) == ["link", "suites/é b.yaml"]
    for path in ("link", project.root / "suites/é b.yaml"):
        assert repository.read(commit, path) == b"old\n\n"
    for path in ("suites", "missing", "../outside"):
        assert repository.read(commit, path) is None


@pytest.mark.parametrize("record", [(), ("add", "-A"), ("commit", "-qm", "rename")])
def test_former_path(project, repository, record):
    commit = project.commit({"old.yaml": SUITE, "kept.yaml": "kept"})
    (project.root / "old.yaml").unlink()
    project.write({"suites/[new].yaml": SUITE + "- id: more\n", "other.yaml": "other"})
    if record:
        project.git("add", "-A")
        project.git(*record)
    index = (project.root / ".git/index").read_bytes()
    former = [
        repository.former_path(commit, project.root / name) for name in ("suites/[new].yaml", "kept.yaml", "other.yaml")
    ]
    assert former == [Path("old.yaml"), Path("kept.yaml"), None]
    assert (project.root / ".git/index").read_bytes() == index


def test_suite_in_a_submodule(project, repository, tmp_path):
    evals = Project(tmp_path / "evals")
    evals.commit({"old.yaml": SUITE})
    project.git("submodule", "add", evals.root, "evals")
    commit = project.commit()
    (project.root / "evals/old.yaml").rename(project.root / "evals/new.yaml")
    assert repository.former_path(commit, "evals/new.yaml") == Path("evals/old.yaml")
    assert repository.read(commit, "evals/old.yaml") == SUITE.encode()
