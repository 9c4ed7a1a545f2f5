"""The files that `init` writes."""

import re
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.starter.bundled import bundled
from agentlens.starter.workflow import workflow_files

SUITE = "suites/starter.yaml"

_SUITE = """\
name: starter
agent: {agent}  # module:function, sync or async; it gets each case's input
defaults:
  evaluators: [no_error]
cases:
  - id: greeting
    input: Hello!
    evaluators:
      - {{not_contains: {{value: traceback, ignore_case: true}}}}
  - id: refund
    input: I want a refund for order 1234
    evaluators:
      - {{contains: "1234"}}
"""

_AGENT = '''\
"""A stand-in. Point `agent:` in starter.yaml at your own function, then delete this file."""

import re


def run(message: str) -> str:
    order = re.search(r"order (\\d+)", message)
    return f"I have started a refund for order {order[1]}." if order else "Hello! How can I help?"
'''


def write_starter(folder: Path, agent: str | None, action: str | None) -> dict[str, bool]:
    """Each file, and whether it was written. None is ever overwritten."""
    if agent is not None and not re.fullmatch(r"[\w.]+:[\w.]+", agent):
        raise UsageError(f"--agent takes module:function, such as support.agent:run, not `{agent}`.")
    files = {SUITE: _SUITE.format(agent=agent or "starter_agent:run"), "gates.yaml": bundled("gates.yaml").read_text()}
    if agent is None:
        files["suites/starter_agent.py"] = _AGENT
    contents = {name: text.encode() for name, text in files.items()} | workflow_files(folder, SUITE, action)
    written = {name: not (folder / name).exists() for name in contents}
    for name in filter(written.get, contents):
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(contents[name])
        except OSError as error:
            raise UsageError(f"{name} cannot be written ({error.strerror}).") from None
    return written
