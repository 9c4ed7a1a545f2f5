"""Whatever an agent says, or a case is called, it stays text."""

import re
from html.parser import HTMLParser
from unittest.mock import patch

import cmarkgfm
from cmarkgfm.cmark import Options
from hypothesis import given
from hypothesis import strategies as st
from verdicts import failing_verdict

from agentlens.report import markdown, terminal

PIECES = [
    "`",
    "```",
    "\n",
    "\r",
    "|",
    "\\",
    " ",
    "</details>",
    "</code>",
    "<img src=x>",
    "![a](http://x/y)",
    "@someone",
]
PIECES += ["<!-- agentlens-report -->", "::error::x", "##[error]", "\x1b[2J", "[red]", "**", "#12", "~~~", "é", "<!--"]
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.prose, self._in_code = [], "", 0
        self.feed(cmarkgfm.github_flavored_markdown_to_html(text, options=Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attrs):
        self.tags += [tag] * (tag != "code")
        self._in_code += tag == "code"

    def handle_endtag(self, tag):
        self._in_code -= tag == "code"

    def handle_comment(self, data):
        self.tags.append("comment")

    def handle_data(self, data):
        self.prose += "" if self._in_code else data


@given(hostile)
def test_markdown_keeps_its_structure(text):
    with patch.object(markdown, "_DETAIL", [(2, 10)]):  # Two cases explained, the others in a table.
        page = Page(markdown.render(failing_verdict(4, text)))
        assert page.tags == Page(markdown.render(failing_verdict(4, "plain"))).tags
    assert "@" not in page.prose and "#" not in page.prose


@given(hostile)
def test_the_log_holds_no_command_or_escape(text):
    log = terminal.render(failing_verdict(12, text))
    assert not re.search(r"^\s*::|##\[|\x1b|\r", log, re.MULTILINE)


def test_a_comment_on_2000_broken_cases_fits_and_leads_with_the_verdict():
    text = markdown.render(failing_verdict(2000, "é" * 300))
    assert len(text.encode()) < 65_535
    assert "2,000 cases broke" in text.splitlines()[3]
    assert text.count("<details>") == text.count("</details>") > 0
