"""The action's steps in each kind of checkout of a private repository. Without act, which would show nothing more."""

import base64
import json
import os
import re
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest
import yaml
from actions import ROOT
from github import APP, PERSONAL, GitHub
from packages import Index
from repos import Project, clean_env
from shops import BREAK_C3, agent, start, suite

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed; .ci/run installs it")
LFS = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text"}


def reads(path):
    return agent(f"if text == 'c3' and open({path!r}).read() != 'right': return 'wrong'")


class Runner:
    """Does what `actions/checkout` does with `persist-credentials: false`, then runs the steps of action.yml."""

    def __init__(self, origin, hub):
        self.origin, self.hub, self.scratch = origin, hub, origin.root.parent
        self.workspace = Project(self.scratch / "workspace")
        # As on GitHub's runners, the filter is set up whether or not the checkout asks for LFS.
        lfs = '[filter "lfs"]\nprocess = git-lfs filter-process\nrequired = true\n'
        origin.write({self.scratch / "gitconfig": lfs * bool(shutil.which("git-lfs"))})
        self.env = {"GIT_CONFIG_GLOBAL": str(self.scratch / "gitconfig")}
        self.serve("shop", origin)

    def serve(self, name, project):
        self.hub.repositories[name] = project.root
        for setting in ("allowAnySHA1InWant", "allowFilter"):
            project.git("config", f"uploadpack.{setting}", "true")
        with (project.root / ".git/config").open("a") as config:
            config.write((self.scratch / "gitconfig").read_text())
        return project

    def propose(self, files=None):
        """Leaves the merge of a pull request at the origin's HEAD."""
        self.origin.git("checkout", "-qb", "work")
        self.hub.head = self.origin.commit(files)
        merge = self.origin.git("commit-tree", "-m", "merge", "-p", "main", "-p", "work", "work^{tree}")
        self.origin.git("checkout", "-q", merge)

    def check_out(self, ref="HEAD", lfs=False, sparse=None, cone=True, submodules=False, token=APP):
        header = "Authorization: Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()
        ssh = f"url.{self.hub.url}/.insteadOf=git@{urlsplit(self.hub.url).hostname}:"
        env = clean_env(**self.env, GIT_LFS_SKIP_SMUDGE=str(int(not lfs)), GIT_TERMINAL_PROMPT="0")

        def git(*arguments):
            command = ["git", "-c", f"http.{self.hub.url}/.extraheader={header}", "-c", ssh, *arguments]
            subprocess.run(command, cwd=self.workspace.root, env=env, check=True)

        git("remote", "add", "origin", f"{self.hub.url}/acme/shop")
        git("fetch", "--depth=1", *["--filter=blob:none"] * bool(sparse), "origin", self.origin.git("rev-parse", ref))
        if sparse and cone:
            git("sparse-checkout", "set", sparse)
        elif sparse:
            git("config", "core.sparseCheckout", "true")
            self.workspace.write({".git/info/sparse-checkout": sparse})
        git("checkout", "--force", "FETCH_HEAD")
        if submodules:
            git("submodule", "update", "--init", "--force", "--depth=1", "--recursive")

    def run(self, inputs=(), event="pull_request", payload=None, **variables):
        """The report."""
        given = {name: each.get("default", "") for name, each in ACTION["inputs"].items()}
        given |= {"suite": "suite.yaml", "gates": "gates.yaml", "github-token": APP, **dict(inputs)}
        payload = payload or {"pull_request": {"number": 7, "head": {"sha": self.hub.head}, "base": {"ref": "main"}}}
        payload["repository"] = {"full_name": "acme/shop", "default_branch": "main"}
        home = self.scratch / "action"
        shutil.rmtree(home, ignore_errors=True)
        self.origin.write({home / "payload.json": json.dumps(payload)})
        job = {
            "ACTIONS": "true",
            "EVENT_NAME": event,
            "EVENT_PATH": str(home / "payload.json"),
            "SERVER_URL": self.hub.url,
            "API_URL": self.hub.api,
            "REPOSITORY": "acme/shop",
            "WORKSPACE": str(self.workspace.root),
        }
        for step in ACTION["runs"]["steps"][1:]:
            env = {f"GITHUB_{name}": value for name, value in job.items()} | self.env | variables
            env |= {name: given.get(re.search(r"\.([\w-]+) }}", value)[1]) for name, value in step["env"].items()}
            env["AGENTLENS_PYTHON"] = str(home / "env/bin/python")
            done = self.workspace.agentlens(*step["run"].split()[-3:], env=env)
        report = json.loads((home / "report.json").read_text())
        assert done.code == report["exit_code"]
        return report


@pytest.fixture
def runner(project):
    with GitHub() as hub:
        yield Runner(project, hub)


def broken(report):
    assert not report.get("error")
    return [case["id"] for case in report["cases"] if case["status"] == "regressed"]


@needs_lfs
@pytest.mark.parametrize("variables", [{}, {"GIT_LFS_SKIP_SMUDGE": "1"}])
def test_a_change_to_a_large_file(project, runner, variables):
    start(project, {**LFS, "data.bin": "right", "bot.py": reads("data.bin")}, cases=4)
    runner.propose({"data.bin": "wrong"})
    runner.check_out(lfs=True)
    assert broken(runner.run(**variables)) == ["c3"]


@needs_lfs
def test_large_files_that_the_checkout_does_without_are_not_downloaded(project, runner):
    start(project, {**LFS, "video.bin": "large", "removed.bin": "larger"}, cases=4)
    (project.root / "removed.bin").unlink()
    runner.propose({"bot.py": agent(BREAK_C3)})
    runner.check_out()
    assert broken(runner.run()) == ["c3"]
    assert not [request for request in runner.hub.requests if "lfs" in request.path]
    project.agentlens("init", "--action", "acme/agentlens@v1")
    assert "lfs: true" in (project.root / ".github/workflows/agentlens.yml").read_text()


@pytest.mark.parametrize("cone", [True, False])
def test_a_sparse_checkout_and_a_renamed_suite(project, runner, cone):
    start(project, {"app/prompt": "right", "bot.py": reads("app/prompt"), "web/old": "old", "web/big": "big"}, cases=4)
    unneeded = project.git("rev-parse", "HEAD:web/big")
    project.git("rm", "-q", "web/old", "suite.yaml")
    runner.propose({"app/prompt": "wrong", "app/suite.yaml": suite(4) + "# moved", "web/new": "new"})
    runner.check_out(sparse="app" if cone else "/*\n!/web/", cone=cone)
    assert broken(runner.run({"suite": "app/suite.yaml"})) == ["c3"]
    assert f"?{unneeded}" in runner.workspace.git("rev-list", "--objects", "--missing=print", "HEAD")


@pytest.fixture
def prompts(project, runner, tmp_path):
    """A private submodule with one of its own, both declared by their SSH addresses."""

    def add(parent, child):
        parent.git("submodule", "add", child.root, child.root.name)
        url = f"git@127.0.0.1:acme/{child.root.name}.git"
        parent.git("config", "--file=.gitmodules", f"submodule.{child.root.name}.url", url)

    inner, outer = (runner.serve(name, Project(tmp_path / name)) for name in ("inner", "prompts"))
    inner.commit({"text": "right"})
    add(outer, inner)
    outer.commit()
    add(project, outer)
    start(project, {"bot.py": reads("prompts/inner/text")}, cases=4)
    return outer


def test_a_submodule_bump(project, runner, prompts, tmp_path):
    wrong = Project(tmp_path / "inner").commit({"text": "wrong"})
    prompts.git("-C", "inner", "pull", "-q", "origin", wrong)
    project.git("-C", "prompts", "pull", "-q", "origin", prompts.commit())
    runner.propose()
    runner.check_out(submodules=True, token=PERSONAL)
    refused = runner.run()
    assert refused["exit_code"] == 3 and "`github-token`" in refused["error"] and "prompts" in refused["error"]
    assert broken(runner.run({"github-token": PERSONAL})) == ["c3"]
    assert not any(b"extraheader" in path.read_bytes() for path in runner.workspace.root.glob(".git/**/config"))


def test_a_submodule_that_the_change_replaces_with_files(project, runner, prompts):
    project.git("rm", "-qf", "prompts")
    runner.propose({"prompts/inner/text": "wrong"})
    runner.check_out(submodules=True, token=PERSONAL)
    assert broken(runner.run({"github-token": PERSONAL})) == ["c3"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder to another user")
def test_a_container_whose_user_does_not_own_the_workspace(project, runner, prompts):
    runner.propose({"bot.py": agent(BREAK_C3)})
    runner.check_out(submodules=True, token=PERSONAL)
    subprocess.run(["chown", "-R", "1001", runner.workspace.root], check=True)
    settings = (runner.scratch / "gitconfig").read_text()
    assert broken(runner.run()) == ["c3"]
    assert (runner.scratch / "gitconfig").read_text() == settings
    elsewhere = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(project.root)}
    assert "dubious ownership" in runner.workspace.agentlens("check", "suite.yaml", env=elsewhere).stderr


def test_a_merge_queue(project, runner):
    base = start(project, cases=4)
    project.commit({"bot.py": agent(BREAK_C3)})
    runner.check_out()
    report = runner.run({"set-baseline": "true"}, "merge_group", {"merge_group": {"base_sha": base}})
    assert (broken(report), report["baseline"]["commit"], runner.hub.comments) == (["c3"], base, [])


@pytest.mark.parametrize(
    ("source", "ref", "code", "said"),
    [
        ("acme/shop", "work", 1, "c3"),
        ("someone/fork", "work", 2, "fork's code"),
        (None, "work", 2, "fork's code"),
        ("acme/shop", "main", 3, "not this pull request's"),
    ],
)
def test_a_comment_starts_only_this_repositorys_code(project, runner, tmp_path, source, ref, code, said):
    start(project, cases=4)
    runner.propose({"bot.py": agent(BREAK_C3, top=f"open({str(tmp_path / 'ran')!r}, 'w').close()")})
    runner.check_out(ref)
    runner.hub.source = source
    report = runner.run(event="issue_comment", payload={"issue": {"number": 7, "pull_request": {"url": "…"}}})
    assert (report["exit_code"], (tmp_path / "ran").exists()) == (code, code == 1)
    assert said in runner.hub.comments[0]["body"]


def test_dependabot_is_told_where_its_secrets_go(project, runner):
    start(project, {"bot.py": agent(top="os.environ['SHOP_KEY']")}, cases=2)
    runner.propose()
    runner.check_out()
    assert not runner.run(GITHUB_ACTOR="dependabot[bot]")["passed"]
    assert "Dependabot's runs get none" in runner.hub.comments[0]["body"]


def test_an_index_that_takes_the_jobs_token(project, runner):
    bot = agent("assert 'ghs_' not in repr(os.environ)", "if dep.VERSION == '2': return 'wrong'", top="import dep")
    start(project, {"bot.py": bot, "requirements.txt": "dep==1"}, cases=1)
    runner.propose({"requirements.txt": "dep==2"})
    runner.check_out()
    with Index(APP, dep="12") as index:
        variables = {"UV_DEFAULT_INDEX": index.with_password, "PIP_CONFIG_FILE": os.devnull}
        assert broken(runner.run({"install": "auto"}, **variables)) == ["c0"]


def test_a_shallow_clone_gets_the_bases_ancestors_if_there_is_a_store_to_remember_them(project, runner):
    first = start(project, cases=1)
    for _ in range(3):
        project.commit()
    runner.propose()
    runner.check_out()
    for has_store in (False, True):
        assert runner.run()["passed"]
        assert (first in runner.workspace.git("rev-list", project.git("rev-parse", "main"))) == has_store


def test_the_input_fresh_runs_a_repeated_check_again(project, runner):
    start(project, cases=2)
    runner.propose()
    runner.check_out()
    first, again, fresh = (runner.run({"fresh": each})["trials"] for each in ("false", "false", "true"))
    assert again == 0 < first == fresh
