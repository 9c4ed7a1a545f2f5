"""Files of NAME=value lines, for the agent's environment."""

import io
import os
import sys
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from agentlens.core.limits import MAX_ENV_BYTES
from agentlens.suite.parsing.documents import read_source
from agentlens.suite.parsing.problems import Reading

_LINUX_VARIABLE_BYTES = 128 * 2**10


def read_env_file(path: Path) -> dict[str, str]:
    problems = Reading(path).problems
    # Files that were joined repeat their byte-order mark, which would become part of a name.
    text = (read_source(path, problems, most_bytes=MAX_ENV_BYTES) or "").replace("\n\ufeff", "\n")
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        if binding.error or "\0" in source or (binding.key and (binding.value is None or "=" in binding.key)):
            # The line is not quoted, since it may hold a secret.
            problems.add(path, line, "write this line as NAME=value, and close any quotes.")
        elif problem := _problem_passing_on(f"{binding.key}={binding.value}"):
            problems.add(path, line, problem)
    problems.raise_if_any()
    return {name: value or "" for name, value in dotenv_values(stream=io.StringIO(text)).items()}


def _problem_passing_on(variable: str) -> str | None:
    try:
        size = len(os.fsencode(variable))
    except UnicodeEncodeError:
        return f"the locale's encoding ({sys.getfilesystemencoding()}) cannot hold this value; set PYTHONUTF8=1."
    if size >= _LINUX_VARIABLE_BYTES and sys.platform == "linux":
        return f"Linux passes on no variable of {_LINUX_VARIABLE_BYTES >> 10} KiB or more; put the value in a file."
    return None
