"""Gates that depend on git or on the reports. The rules themselves are tested in process, in tests/verdict."""

import pytest
from shops import BREAK_C3, CHECK, GATES, agent, start, suite


def priced(cost, *lines):
    return agent(*lines, f"return {{'output': text.upper(), 'cost_usd': {cost}}}")


ACCEPT_COST = "\naccept: [{metric: cost_usd, reason: larger model}]"


def test_an_acceptance_counts_only_in_the_change_that_adds_it(project):
    start(project, {"bot.py": priced(1)})
    project.write({"bot.py": priced(2), "gates.yaml": GATES + ACCEPT_COST})
    assert project.agentlens(*CHECK).code == 0
    project.commit()
    project.write({"bot.py": priced(4)})
    assert project.agentlens(*CHECK).code == 1


def test_labels_give_accuracy_f1_and_a_confusion_matrix(project):
    rows = [("a", "spam"), ("b", "spam"), ("c", "spam"), ("d", "ham")]
    project.write(
        {
            "bot.py": "def run(text): return 'spam' if text in 'ab' else 'ham'",
            "cases.csv": "id,input,expected\n" + "".join(f"{text},{text},{label}\n" for text, label in rows),
            "suite.yaml": "agent: bot:run\ndefaults: {evaluators: [label]}\ncases: cases.csv",
            "gates.yaml": "f1.label: {min: 0.75}",
        }
    )
    result = project.agentlens("run", "suite.yaml", "--gates", "gates.yaml")
    (found,) = result.report["classifications"]
    assert found["confusion"] == {"spam": {"spam": 2, "ham": 1}, "ham": {"ham": 1}}
    assert (found["accuracy"], found["f1"], result.code) == (0.75, pytest.approx((0.8 + 2 / 3) / 2), 1)


def tagged(cases=12, tag="billing", of=range(4)):
    text = suite(cases)
    for number in of:
        text = text.replace(f'"C{number}"', f'"C{number}", "tags": ["{tag}"]')
    return text


@pytest.mark.parametrize(("billing", "code"), [([0], 0), ([0, 11], 1), ([11], 1)])
def test_removed_cases_with_a_tag_counts_only_those(project, billing, code):
    start(project, {"suite.yaml": tagged(of=billing), "gates.yaml": "removed_cases: {max: 0, tag: billing}"})
    project.write({"suite.yaml": tagged(11, of=billing)})
    assert project.agentlens(*CHECK).code == code


def test_a_tag_has_one_pass_rate_in_the_gate_the_metrics_and_the_table_of_tags(project):
    cases = tagged().replace('"C0",', '"wrong", "expected_failure": true,')
    start(project, {"suite.yaml": cases})
    gates = "pass_rate: {min: 0.4, tag: billing}\naccept: [{case: c3}]"
    project.write({"bot.py": agent(BREAK_C3, "if text == 'c2': return '?'"), "gates.yaml": gates})
    result = project.agentlens(*CHECK, "--html", "../report.html")
    name = "pass_rate[tag billing]"
    assert (result.named("gates", name)["actual"], result.named("metrics", name)["candidate"]) == (0.5, 0.5)
    assert "50.0%" in (project.root.parent / "report.html").read_text().partition("Results by tag")[2]


def test_the_figure_that_a_gate_read_is_in_the_table_when_the_baseline_lacks_cases(project):
    start(project, {"gates.yaml": "pass_rate: {min: 1}"}, cases=3)
    project.agentlens("run", "suite.yaml", "--set-baseline")
    project.write({"bot.py": agent(BREAK_C3), "suite.yaml": suite(4)})
    project.agentlens("run", "suite.yaml")
    result = project.agentlens("compare", "--candidate", "2", "--gates", "gates.yaml")
    assert result.named("gates", "pass_rate")["actual"] == result.named("metrics", "pass_rate[all cases]")["candidate"]
    assert result.code == 1
