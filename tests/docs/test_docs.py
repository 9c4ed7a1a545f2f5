"""What the docs say outside their fenced blocks, which test_examples.py runs."""

import re
import runpy
from pathlib import Path

import click
import pytest
from docs.examples import PAGES, ROOT, anchor_of

from agentlens.cli import main

each_page = pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("adr/*.md"))], ids=lambda page: page.name)


def test_generated_pages_are_current():
    for path, text in runpy.run_path(Path(__file__).with_name("generated.py"))["pages"]().items():
        assert path.read_text() == text, "run `make docs`"


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in map(anchor_of, headings)


@each_page
def test_commands_in_the_text_and_their_options_exist(page):
    for line in re.findall(r"`agentlens ([a-z][^`\n|]*)", page.read_text()):
        command, words = main, [word.strip("[]") for word in line.split()]
        while isinstance(command, click.Group) and words:
            command = command.commands[words.pop(0)]
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, line
