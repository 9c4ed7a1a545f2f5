import csv
from xml.etree import ElementTree

import cmarkgfm
from shops import start

from agentlens.core.locations import is_report
from agentlens.store import open_store

NAME = "=<b>|b.md"


def test_a_ranking_has_every_format_and_can_be_shown_again(project, model):
    model.reply = lambda text, request: "?" if "Mumble" in str(request) else text.upper()
    start(project, {"a.md": "Shout.", NAME: "Mumble."}, target="{prompt: a.md}")
    files = {name: project.root.parent / f"ranking.{name}" for name in ("json", "markdown", "html", "junit", "csv")}
    options = [word for name, path in files.items() for word in (f"--{name}", path)]
    prompts = ("--prompt", "a.md", "--prompt", NAME)
    with_model = project.root / "suite.yaml"
    with_model.write_text("model: openai:gpt-4o-mini\n" + with_model.read_text())
    result = project.agentlens("run", "suite.yaml", *prompts, *options, env=model.env)
    assert "`a.md` ranks first, passing 100.0%" in result.stdout.splitlines()[-1]

    comment = cmarkgfm.github_flavored_markdown_to_html(files["markdown"].read_text())
    for page in (comment, files["html"].read_text()):
        assert "=&lt;b&gt;|b.md" in page and "clearly worse" in page
    assert files["html"].read_text().count("<circle") == 2
    assert [test.get("name") for test in ElementTree.parse(files["junit"]).iterfind(".//testcase[failure]")] == [NAME]
    rows = csv.DictReader(files["csv"].read_text("utf-8-sig").splitlines())
    assert [(row["variant"], row["pass_rate"]) for row in rows] == [("a.md", "1.0"), (f"'{NAME}", "0.0")]

    files["text"] = project.root.parent / "ranking.txt"
    project.agentlens("report", files["json"], "--out", files["text"])
    assert files["text"].read_text() == result.stdout and all(map(is_report, files.values()))
    assert project.agentlens("report", files["json"], "--format", "html").stdout == files["html"].read_text()
    with open_store(str(project.root / ".agentlens/agentlens.db")) as store:
        assert [(each.facts.spend.trials, each.facts.spend.usd > 0) for each in store.experiments()] == [(12, True)] * 2
