"""`github comment`, `gitlab comment` and check runs, against loopback APIs."""

import json
import time

import cmarkgfm
import pytest
from github import APP, BOT, FORK, PERSONAL, GitHub
from gitlab import GitLab
from verdicts import failing_verdict

from agentlens.ci.github import GitHub as Client
from agentlens.report import markdown

MARKER = "<!-- agentlens-report -->"


@pytest.fixture
def hub():
    with GitHub() as server:
        yield server


@pytest.fixture
def post(project, hub):
    def run(text, *options, token=APP, head="aaa", run_id=1):
        event = {"pull_request": {"number": 7, "head": {"sha": head}}}
        project.write({"report.md": text, "event.json": json.dumps(event)})
        env = {"GITHUB_TOKEN": token, "GITHUB_API_URL": hub.api, "GITHUB_REPOSITORY": "acme/shop"}
        env |= {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_EVENT_PATH": "event.json", "GITHUB_RUN_ID": str(run_id)}
        return project.agentlens("github", "comment", "--file", "report.md", *options, env=env)

    return run


def texts(hub):
    return [comment["body"].splitlines()[-1] for comment in hub.comments]


@pytest.mark.parametrize(("token", "login"), [(APP, BOT), (PERSONAL, "maintainer")])
def test_ours_is_found_on_a_later_page_and_others_are_left_alone(hub, post, token, login):
    for number in range(130):
        hub.add_comment([None, "visitor", "other-app[bot]"][number % 3], f"{MARKER}\ntheirs")
    hub.add_comment(login, f"{MARKER}\nold")
    assert post(f"{MARKER}\nnew", token=token).code == 0
    assert texts(hub) == ["theirs"] * 130 + ["new"]
    assert hub.comments[-1]["body"].count(MARKER) == 1


def test_each_marker_has_its_own_comment(hub, post):
    for text, marker in (("a", "suite"), ("b", "suite-2"), ("c", "suite")):
        post(f"{MARKER}\n{text}", "--marker", marker)
    assert texts(hub) == ["c", "b"]
    assert post("x", "--marker", "a --> b").code == 2


def test_a_job_for_an_older_head_does_not_overwrite_a_newer_one(hub, post):
    hub.head = "new"
    post("first", head="oldest", run_id=1)
    post("second", head="old", run_id=2)
    post("late", head="oldest", run_id=1)
    assert texts(hub) == ["second"]
    post("third", head="new", run_id=3)
    assert "newer commit" in post("late", head="old", run_id=4).stdout
    assert texts(hub) == ["third"]


def test_errors_and_rate_limits_are_retried_without_posting_twice(hub, post):
    hub.mishaps = [("GET", (403, {"message": "secondary rate limit"}, {"Retry-After": "1"}), False)]
    hub.mishaps += [("POST", (502, {}), True)]
    hub.mishaps += [
        ("PATCH", (429, {}, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()))}), False)
    ]
    assert post("once").code == 0
    assert (texts(hub), hub.mishaps) == (["once"], [])


def test_two_jobs_that_create_at_once_leave_one_comment(hub, post):
    add = hub.add_comment
    hub.add_comment = lambda login, body: (add(login, f"{MARKER}\nrival"), add(login, body))[1]
    post("ours")
    assert texts(hub) == ["ours"]


def test_a_token_that_cannot_comment_is_a_warning_and_a_wrong_one_an_error(hub, post):
    refused = post("text", token=FORK)
    assert (refused.code, hub.comments) == (0, []) and "may not comment" in refused.stderr
    wrong = post("text", token="not-a-known-token")
    assert wrong.code == 3 and "401" in wrong.stderr and "not-a-known-token" not in wrong.output


def test_an_oversized_file_is_cut_and_closed(hub, post):
    assert post("verdict\n\n<details>\n\n````\n" + "é```\n" * 40_000).code == 0
    page = cmarkgfm.github_flavored_markdown_to_html(hub.comments[0]["body"])
    assert "<p>verdict</p>" in page and page.endswith("<p>… cut to fit in a comment.</p>\n")


def test_a_check_run_annotates_every_broken_case_once(hub, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", hub.api)
    busy = 503, {}, {"Retry-After": "0"}
    hub.mishaps = [("POST", busy, True), ("PATCH", busy, True)]
    verdict = failing_verdict(120, "é" * 100)
    Client(APP, "acme/shop").publish_check_run("AgentLens", "abc", verdict, markdown.render(verdict))
    (run,) = hub.check_runs
    assert (run["conclusion"], len(run["annotations"])) == ("failure", 120)
    assert len({annotation["title"] for annotation in run["annotations"]}) == 120


def test_gitlab_keeps_one_note_and_runs_no_quick_action(project):
    with GitLab() as lab:
        env = {"GITLAB_TOKEN": "secret", "CI_API_V4_URL": f"{lab.url}/api/v4", "CI_MERGE_REQUEST_IID": "7"}
        for text in ("first", "second\n/merge"):
            project.write({"report.md": text})
            assert (
                project.agentlens("gitlab", "comment", "--file", "report.md", "--project", "acme/shop", env=env).code
                == 0
            )
    assert len(lab.notes) == 121 and lab.notes[-1]["body"].endswith("second\n /merge")
