"""The last step: with the token, tell everyone."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from agentlens.ci.action import inputs
from agentlens.ci.comment import ApiError, publish_comment
from agentlens.ci.github import GitHub, PullRequest, current_job
from agentlens.commands.reports import report_from_file
from agentlens.core.errors import AgentLensError, UsageError
from agentlens.core.metrics import SCORE
from agentlens.gateway.recordings import Cache
from agentlens.report import DEFAULT_MARKER, json_file, markdown
from agentlens.sides.events import Event
from agentlens.verdict.model import AnyVerdict, CombinedVerdict, no_verdict, suites_of


def publish(warn: Callable[[str], None]) -> AnyVerdict:
    try:
        verdict = report_from_file(inputs.step_file("report.json"))
    except UsageError:
        verdict = no_verdict("AgentLens stopped before it could write a report. The job's log says why.", 3)
        inputs.step_file("report.json").write_text(json_file.render(verdict), encoding="utf-8")
    inputs.use_completed_event()
    event = Event.current()
    if verdict.error and (why := _why_secrets_are_missing(event)):
        if isinstance(verdict, CombinedVerdict):
            verdict = replace(verdict, notes=(*verdict.notes, why))
        else:
            verdict = replace(verdict, error=f"{verdict.error}\n\n{why}")
    marker = None
    with suppress(UsageError):  # Already the verdict's error.
        marker = inputs.marker()
    report = markdown.render(verdict, marker or DEFAULT_MARKER)
    inputs.step_file("report.md").write_text(report, encoding="utf-8")
    _append("GITHUB_STEP_SUMMARY", report)
    _append("GITHUB_OUTPUT", _as_outputs(_outputs(verdict)))

    for name, permission, send in (("comment", "pull-requests", _comment), ("check-run", "checks", _check_run)):
        try:
            if event and marker and inputs.flag(name):
                send(GitHub(inputs.text("github-token")), event, marker, verdict, report)
        except AgentLensError as error:
            refused = isinstance(error, ApiError) and error.is_refusal
            remedy = f" It needs `permissions: {permission}: write`, which a fork's token never has." * refused
            warn(f"The {name} was not published; the report is in the job's summary.{remedy} {error}")
    return verdict


def _why_secrets_are_missing(event: Event | None) -> str | None:
    if not event or event.name not in ("pull_request", "push"):
        return None
    if os.environ.get("GITHUB_ACTOR") == "dependabot[bot]":
        return (
            "Dependabot's runs get none of the repository's Actions secrets. If the agent or its install needs one, "
            "add it under the same name in Settings > Secrets and variables > Dependabot."
        )
    source = event.get("pull_request", "head", "repo", "full_name")
    if source and source != event.get("repository", "full_name"):
        return "A fork's runs get no secrets. If the agent needs one, review the change and push it to a branch here."
    return None


def _comment(github: GitHub, event: Event, marker: str, verdict: AnyVerdict, report: str) -> None:
    if event.pull_request:
        publish_comment(PullRequest(github, event.pull_request), report, marker, current_job(event))


def _check_run(github: GitHub, event: Event, marker: str, verdict: AnyVerdict, report: str) -> None:
    if event.head:
        name = "AgentLens" if marker == DEFAULT_MARKER else f"AgentLens ({marker})"
        github.publish_check_run(name, event.head, verdict, report)


def _outputs(verdict: AnyVerdict) -> dict[str, str]:
    cache = Cache(Path(inputs.text("working-directory"), inputs.text("cache-path")).absolute())
    suites = suites_of(verdict)
    scores = [
        row.candidate for each in suites for row in each.metrics if row.name == SCORE and row.candidate is not None
    ]
    return {
        "passed": str(verdict.passed).lower(),
        "exit-code": str(verdict.exit_code),
        "report-path": str(inputs.step_file("report.md")),
        "json-path": str(inputs.step_file("report.json")),
        "html-path": str(page) if (page := inputs.step_file("report.html")).exists() else "",
        "baseline-experiment": "\n".join(dict.fromkeys(each.baseline.name for each in suites if each.baseline)),
        "candidate-experiment": "\n".join(dict.fromkeys(each.candidate.name for each in suites if each.candidate)),
        "score": f"{min(scores):.6g}" if scores and len(scores) == len(suites) else "",
        "cache-path": str(cache.folder),
        "cache-size": str(cache.stats().bytes),
        "skipped": str(verdict.skipped).lower(),
    }


def _as_outputs(outputs: Mapping[str, str]) -> str:
    end = os.urandom(16).hex()  # Random, so that no value can end itself early and set another.
    return "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items())


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)
