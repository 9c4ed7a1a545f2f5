"""Files of NAME=value lines, for the agent's environment."""

import io
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from agentlens.suite.documents import read_source
from agentlens.suite.limits import MAX_ENV_BYTES
from agentlens.suite.problems import Reading


def read_env_file(path: Path) -> dict[str, str]:
    problems = Reading(path).problems
    # Files that were joined repeat their byte-order mark, which would become part of a name.
    text = (read_source(path, problems, most_bytes=MAX_ENV_BYTES) or "").replace("\n\ufeff", "\n")
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        if binding.error or "\0" in source or (binding.key and (binding.value is None or "=" in binding.key)):
            blank_lines = source[: len(source) - len(source.lstrip())].count("\n")
            # The line is not quoted, since it may hold a secret.
            problems.add(
                path, binding.original.line + blank_lines, "write this line as NAME=value, and close any quotes."
            )
    problems.raise_if_any()
    return {name: value or "" for name, value in dotenv_values(stream=io.StringIO(text)).items()}
