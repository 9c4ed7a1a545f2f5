"""The docs' fenced blocks, and who runs each.

A block is named by its page and heading, and numbered if it is not the first there: `agents#tools`, `agents#tools/2`.
"""

import re
from collections import Counter
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if page.stem != "reference"]

NOT_RUN = {
    "README#agentlens": "`make test` would start itself; tests/commands/test_starting.py runs the demo.",
    "architecture#architecture": "A diagram.",
    "from-promptfoo#agreement": "A benchmark that needs promptfoo.",
    "performance#beside-other-tools": "A benchmark that needs three other tools.",
}
# Left out of blocks that otherwise run. tests/commands/test_starting.py installs from a wheel and from a git URL.
LINES_NOT_RUN = {
    "pip install /path/to/this/checkout": "It would replace the AgentLens under test.",
    'pip install "pydantic-ai-slim[openai]"': "It is installed for the tests already.",
    'pip install "git+$AGENTLENS_GIT_URL"': "An install from a remote URL.",
}
RUN_ELSEWHERE = {
    "frameworks#frameworks": "tests/worker/test_framework_tools.py::test_the_suite_in_the_docs_runs",
    "explore#explore": "tests/explore/test_explore.py::test_the_walk_through_in_the_docs",
    "explore#explore/2": "tests/explore/test_explore.py::test_the_walk_through_in_the_docs",
}
RUN_HERE = set()

_HEADING_OR_BLOCK = re.compile(
    r"^#+ (?P<heading>.*?)$|^ *(?P<fence>```+|~~~+).*?\n(?P<text>.*?)^ *(?P=fence)$", re.MULTILINE | re.DOTALL
)


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def _blocks(page):
    section, seen = page.stem, Counter()
    for found in _HEADING_OR_BLOCK.finditer(page.read_text()):
        if found["heading"]:
            section = f"{page.stem}#{anchor_of(found['heading'])}"
        else:
            seen[section] += 1
            yield section if seen[section] == 1 else f"{section}/{seen[section]}", dedent(found["text"])


BLOCKS = {name: text for page in PAGES for name, text in _blocks(page)}


def runs(**names):
    """Gives the test these blocks' text, as the arguments of the same names."""
    RUN_HERE.update(names.values())
    # A block that is gone fails its own test, not the collection of all.
    texts = [BLOCKS.get(name) for name in names.values()]
    return pytest.mark.parametrize(list(names), [texts], ids=[next(iter(names.values()))])


def commands(lines):
    return [line for line in lines if not line.startswith(tuple(LINES_NOT_RUN))]
