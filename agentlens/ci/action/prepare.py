"""The first step: with the token, find the base and fetch it."""

import os
from base64 import b64encode
from pathlib import Path

from agentlens.ci.action import inputs
from agentlens.core.errors import AgentLensError, NoVerdict, UsageError
from agentlens.sides.events import Event, find_base, refuse_untrusted_code
from agentlens.sides.repository import Repository

FROM_THE_EVENT = "auto"


def prepare() -> None:
    token = inputs.text("github-token")
    plan = inputs.Plan(token_variables=[name for name, value in os.environ.items() if token and token in value])
    try:
        refuse_untrusted_code()
        inputs.marker()
        inputs.enter_working_directory()
        if not sets_baseline():
            _find_change(plan, token)
    except AgentLensError as error:
        plan.error, plan.exit_code = str(error), error.exit_code
    inputs.save_plan(plan)


def sets_baseline() -> bool:
    """Never for code that is not merged, which would then be compared with itself."""
    event = Event.current()
    return inputs.flag("set-baseline") and not (event and (event.pull_request or event.name == "merge_group"))


def _find_change(plan: inputs.Plan, token: str) -> None:
    repository = Repository.find(Path.cwd())
    if repository is None:
        raise UsageError("There is no git repository here. Add an `actions/checkout` step before AgentLens.")
    _let_git_use(token)
    ref = inputs.text("baseline-ref")
    try:
        plan.base = find_base(repository) if ref in ("", FROM_THE_EVENT) else repository.resolve(ref)
    except NoVerdict:
        if ref:  # A stored baseline can do without.
            raise
    event = Event.current()
    if event and event.name == "workflow_dispatch" and event.get("inputs", "files"):
        plan.changed = inputs.split(str(event.get("inputs", "files")))
    elif plan.base and not (
        event and event.name in ("workflow_dispatch", "schedule") and not event.get("inputs", "base")
    ):
        plan.changed = repository.git.records("diff", "--name-only", "--no-renames", plan.base)
        plan.changed += repository.git.records("ls-files", "--others", "--exclude-standard")


def _let_git_use(token: str) -> None:
    """For this process only, and only towards this server: the checkout may have kept no credentials."""
    if not token:
        return
    key = f"http.{os.environ.get('GITHUB_SERVER_URL', 'https://github.com')}/.extraheader"
    header = "Authorization: Basic " + b64encode(f"x-access-token:{token}".encode()).decode()
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    # The empty value clears a header that the checkout did keep; two would be refused.
    for index, value in enumerate(("", header), first):
        os.environ |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    os.environ["GIT_CONFIG_COUNT"] = str(first + 2)
