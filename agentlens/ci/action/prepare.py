"""The first step: with the token, find the base and fetch all that its tree needs."""

import os
import shutil
from base64 import b64encode
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from agentlens.ci.action import inputs
from agentlens.ci.comment import ApiError, patiently
from agentlens.ci.github import GitHub, PullRequest
from agentlens.core.errors import AgentLensError, NoVerdict, UsageError
from agentlens.sides.events import Event, find_base, refuse_untrusted_code
from agentlens.sides.repository import Repository
from agentlens.sides.worktree import worktree

FROM_THE_EVENT = "auto"
_ANCESTORS = 100


def prepare() -> None:
    token = inputs.text("github-token")
    plan = inputs.Plan(token_variables=[name for name, value in os.environ.items() if token and token in value])
    try:
        _complete_event(token)
        refuse_untrusted_code()
        inputs.marker()
        inputs.enter_working_directory()
        if not (sets_baseline() or inputs.flag("drift")):
            _find_change(plan, token)
    except AgentLensError as error:
        plan.error, plan.exit_code = str(error), error.exit_code
    inputs.save_plan(plan)


def _complete_event(token: str) -> None:
    event = Event.current()
    if not (event and (number := event.commented_on)):
        return
    try:
        details = patiently(PullRequest(GitHub(token), number).details)
    except ApiError as error:
        raise NoVerdict(f"Pull request {number} could not be looked up, so it may be a fork's. {error}") from None
    inputs.step_file("event.json").write_bytes(msgspec.json.encode(event.payload | {"pull_request": details}))
    inputs.use_completed_event()


def sets_baseline() -> bool:
    """Never for code that is not merged, which would then be compared with itself."""
    event = Event.current()
    return inputs.flag("set-baseline") and not (event and (event.pull_request or event.name == "merge_group"))


def _find_change(plan: inputs.Plan, token: str) -> None:
    repository = Repository.find(Path.cwd())
    if repository is None:
        raise UsageError(
            "There is no git repository here. Add an `actions/checkout` step before AgentLens. "
            "In a container, git must be installed before that step."
        )
    _let_git_use(repository, token)
    ref = inputs.text("baseline-ref")
    try:
        plan.base = find_base(repository) if ref in ("", FROM_THE_EVENT) else repository.resolve(ref)
    except NoVerdict:
        if ref:  # A stored baseline can do without.
            raise
    if plan.base:
        try:
            _fetch_files(repository, plan.base)
        except NoVerdict as error:
            plan.fetch_error = str(error)
        # Main may have moved on since the store was saved, and only its history tells that those trials are its own.
        if "://" in inputs.text("db") or Path(inputs.text("db")).is_file():
            repository.fetch_ancestors(plan.base, _ANCESTORS)
    event = Event.current()
    if event and event.name == "workflow_dispatch" and event.get("inputs", "files"):
        plan.changed = inputs.split(str(event.get("inputs", "files")))
    elif plan.base and not (
        event and event.name in ("workflow_dispatch", "schedule") and not event.get("inputs", "base")
    ):
        plan.changed = repository.git.records("diff", "--name-only", "--no-renames", plan.base)
        plan.changed += repository.git.records("ls-files", "--others", "--exclude-standard")


def _fetch_files(repository: Repository, base: str) -> None:
    """Checking the base out once leaves in the repository whatever git fetches late: LFS, blobs and submodules."""
    with worktree(repository, base, []) as tree:
        clones = [Repository(folder.parent) for folder in tree.rglob(".git") if folder.is_dir()]
        inputs.step_file("clones").mkdir(exist_ok=True)
        for commit, clone in {str(clone.head()): clone for clone in clones}.items():
            shutil.move(clone.root / ".git", inputs.step_file("clones") / commit)
    # To tell whether the suite was renamed, git reads the files that came and went, also outside a sparse checkout.
    repository.git.output("diff", "--shortstat", "--no-renames", "--diff-filter=AD", base)


def _let_git_use(repository: Repository, token: str) -> None:
    """For this process only, and only towards this server: the checkout may have kept no credentials."""
    if not token:
        return
    server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
    header = "Authorization: Basic " + b64encode(f"x-access-token:{token}".encode()).decode()
    # The empty value clears a header that the checkout did keep; two would be refused.
    settings = [(f"http.{server}/.extraheader", value) for value in ("", header)]
    if (repository.git.attempt("config", "remote.origin.url") or "").startswith(server):
        # As `actions/checkout` does for submodules, unless it was given an SSH key.
        settings.append((f"url.{server}/.insteadOf", f"git@{urlsplit(server).hostname}:"))
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    for index, (key, value) in enumerate(settings, first):
        os.environ |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    os.environ["GIT_CONFIG_COUNT"] = str(first + len(settings))
