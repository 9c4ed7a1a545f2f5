"""`check` finds its own base, from a depth-1 clone."""

import json

import pytest
from repos import Project
from shops import BREAK_C3, agent, start

ZEROS = "0" * 40


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """The branch left main at `fork`. Main has since moved on to `moved`, which `merge` joins with the branch."""
    origin = Project(tmp_path_factory.mktemp("events") / "origin")
    origin.git("config", "uploadpack.allowAnySHA1InWant", "true")
    shas = {"root": start(origin, cases=4), "fork": origin.commit()}
    origin.git("checkout", "-qb", "work")
    shas |= {"first": origin.commit({"a": "a"}), "head": origin.commit({"bot.py": agent(BREAK_C3)})}
    origin.git("checkout", "-q", "main")
    shas["moved"] = origin.commit({"b": "b"})
    origin.git("checkout", "-q", "--detach")
    origin.git("merge", "-q", "--no-edit", "work")
    shas["merge"] = origin.git("rev-parse", "HEAD")
    origin.git("checkout", "-q", "main")
    return origin, shas


@pytest.fixture
def check(project, history):
    origin, shas = history

    def run(checkout, name, payload, unreachable=False, **env):
        project.git("remote", "add", "origin", origin.root.as_uri())
        project.git("fetch", "-q", "--depth=1", "origin", shas[checkout])
        project.git("checkout", "-q", "FETCH_HEAD")
        if unreachable:
            project.git("remote", "set-url", "origin", str(project.root / "gone"))
        text = json.dumps({"repository": {"default_branch": "main", "full_name": "acme/shop"}, **payload})
        for word, sha in shas.items():
            text, env = text.replace(f"<{word}>", sha), {key: v.replace(f"<{word}>", sha) for key, v in env.items()}
        (project.root.parent / "event.json").write_text(text)
        if name:
            env |= {"GITHUB_EVENT_NAME": name, "GITHUB_EVENT_PATH": str(project.root.parent / "event.json")}
        result = project.agentlens("check", "suite.yaml", "--gates", "gates.yaml", env=env)
        base = (result.report["baseline"] or {}).get("commit")
        return result.code, next((word for word, sha in shas.items() if sha == base), None)

    return run


def pull_request(source="acme/shop"):
    head = {"sha": "<head>", "repo": {"full_name": source}}
    return {"pull_request": {"number": 7, "head": head, "base": {"ref": "main", "sha": "<fork>"}}}


@pytest.mark.parametrize(
    ("checkout", "name", "payload", "code", "base"),
    [
        ("merge", "pull_request", pull_request(), 1, "moved"),
        ("head", "pull_request", pull_request("someone/fork"), 1, "fork"),
        ("head", "pull_request_target", pull_request(), 1, "fork"),
        ("head", "pull_request_target", pull_request("someone/fork"), 2, None),
        ("head", "workflow_run", {"workflow_run": {"head_repository": {"full_name": "someone/fork"}}}, 2, None),
        ("head", "issue_comment", {"issue": {"number": 7, "pull_request": {"url": "…"}}}, 2, None),
        ("head", "issue_comment", {"issue": {"number": 8}}, 1, "fork"),
        ("moved", "pull_request_target", pull_request(), 3, None),
        ("head", "push", {"before": "<first>"}, 1, "first"),
        ("head", "push", {"before": ZEROS, "created": True}, 1, "fork"),
        ("head", "push", {"before": "1" * 40, "forced": True}, 1, "fork"),
        ("head", "push", {"before": "1" * 40, "forced": False}, 3, None),
        ("moved", "push", {"before": "1" * 40, "forced": True}, 0, "fork"),
        ("root", "push", {"before": ZEROS, "created": True}, 0, None),
        ("merge", "merge_group", {"merge_group": {"base_sha": "<moved>"}}, 1, "moved"),
        ("head", "workflow_dispatch", {"inputs": {"base": "main"}}, 1, "moved"),
        ("head", "workflow_dispatch", {"inputs": None}, 1, "fork"),
    ],
)
def test_github(check, checkout, name, payload, code, base):
    assert check(checkout, name, payload) == (code, base)


def test_a_base_that_cannot_be_fetched_is_no_verdict_rather_than_a_new_suite(check):
    assert check("merge", "pull_request", pull_request(), unreachable=True) == (3, None)


def test_the_default_branch_is_not_taken_for_a_pull_request_to_another(check):
    payload = pull_request()
    payload["pull_request"]["base"]["ref"] = "work"
    assert check("moved", "pull_request_target", payload, GITHUB_SHA="<moved>") == (3, None)


def test_gitlab(check):
    assert check("head", None, {}, GITLAB_CI="true", CI_MERGE_REQUEST_DIFF_BASE_SHA="<fork>") == (1, "fork")
