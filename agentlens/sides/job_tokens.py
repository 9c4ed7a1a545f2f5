"""Keeps a CI job's own tokens from the code under test, and lets installers reach private indexes with them."""

import os
import re
from collections.abc import Collection, Mapping
from itertools import filterfalse

# With these, code under test could write to the pull request, or forge the job's outputs and later steps.
_JOB_POWERS = re.compile(
    r"(GITHUB|GH|GH_ENTERPRISE|GITLAB|CI_JOB)_TOKEN|ACTIONS_(RUNTIME|ID)_TOKEN\w*|GITHUB_(OUTPUT|ENV|PATH|STATE|STEP_SUMMARY)"
)
_INSTALLER_SETTING = re.compile(r"(UV|PIP|POETRY|PDM|PIPENV|GIT_CONFIG)_.*")
_WITHHELD = "AGENTLENS_TOKEN_VARIABLES"


def withhold(names: Collection[str]) -> None:
    """For variables that hold a token which this process is not told. Only an installer's own are kept, for it."""
    os.environ[_WITHHELD] = " ".join(filter(_INSTALLER_SETTING.fullmatch, names))
    for name in filterfalse(_INSTALLER_SETTING.fullmatch, names):
        os.environ.pop(name, None)


def without_job_powers(env: Mapping[str, str]) -> dict[str, str]:
    holders = _token_holders(env)
    kept = {name: value for name, value in env.items() if name not in holders}
    # Without its index, an installer that the agent starts would take a package of the same name from the public one.
    return kept | {name: _addresses(env[name]) for name in holders if _INSTALLER_SETTING.fullmatch(name)}


def for_installers(env: Mapping[str, str]) -> dict[str, str]:
    """Those of the withheld variables that an install gets."""
    # GitLab's job token is how a job reads its package registry, and a requirements file may name any variable.
    allowed = _token_holders(env) - _token_holders({**env, "CI_JOB_TOKEN": ""}) | {"CI_JOB_TOKEN"}
    return {name: env[name] for name in _token_holders(env) if name in allowed or _INSTALLER_SETTING.fullmatch(name)}


def _token_holders(env: Mapping[str, str]) -> set[str]:
    if not (env.get("GITHUB_ACTIONS") or env.get("GITLAB_CI")):
        return set()
    powers = set(filter(_JOB_POWERS.fullmatch, env))
    tokens = [env[name] for name in powers if name.endswith("TOKEN") and len(env[name]) >= 8]
    copies = {name for name, value in env.items() if any(token in value for token in tokens)}
    return powers | copies | (env.keys() & env.get(_WITHHELD, "").split())


def _addresses(value: str) -> str:
    """Its URLs without their credentials. Empty where the token is somewhere else."""
    bare = re.sub(r"(?<=://)[^/\s]*@", "", value)
    return "" if bare == value else bare
