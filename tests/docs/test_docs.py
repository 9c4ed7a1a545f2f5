"""The docs' examples are held against the product."""

import re
import runpy
import shlex
from pathlib import Path

import click
import jsonschema
import pytest
import yaml

from agentlens.cli import main
from agentlens.suite.schema import gates_schema, suite_schema

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("adr/*.md")))
    if page.stem != "reference"
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@each_page
def test_commands_and_their_options_exist(page):
    for line in re.findall(
        r"(?:^|[`$] ?|- )agentlens ([a-z][^`\n|]*)", page.read_text().replace("\\\n", " "), re.MULTILINE
    ):
        command, words = main, shlex.split(line.partition(")")[0].replace('"', ""))
        while isinstance(command, click.Group) and words:
            command = command.commands[words.pop(0)]
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, line


@each_page
def test_yaml_examples_fit_a_schema(page):
    suite, gates = jsonschema.Draft7Validator(suite_schema()), jsonschema.Draft7Validator(gates_schema())
    case, shell = {"id": "a", "input": "a"}, {"agent": "a:b", "cases": "cases.csv"}
    for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
        example = yaml.safe_load(text)
        if example is None or re.search(r"^(jobs|agentlens):", text, re.MULTILINE):  # A comment, or a CI system's file.
            continue
        # Most are a part of a suite: its top, a case's keys, a list of cases or a list of evaluators.
        cases = [example, [case | {"evaluators": example}]] if isinstance(example, list) else [[case | example]]
        wholes = [shell | {"cases": each} for each in cases] + ([] if isinstance(example, list) else [shell | example])
        assert gates.is_valid(example) or any(map(suite.is_valid, wholes)), text
