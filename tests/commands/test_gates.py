"""Every gate rule, on one change: a broken case, and a cost that rises by half."""

import pytest
from repos import Project
from shops import CHECK, GATES, agent, start, suite


def priced(cost, *lines):
    return agent(*lines, f"return {{'output': text.upper(), 'cost_usd': {cost}}}")


@pytest.fixture(scope="module")
def change(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("gates") / "project")
    tagged = suite(20).replace('"C3"', '"C3", "tags": ["billing"]').replace('"C4"', '"C4", "tags": ["help"]')
    start(project, {"bot.py": priced(0.02), "suite.yaml": tagged})
    project.write({"bot.py": priced(0.03, "if text == 'c3': text = 'wrong'")})
    assert project.agentlens(*CHECK).code == 1
    return project


ACCEPT_COST = "\naccept: [{metric: cost_usd, reason: larger model}]"


@pytest.mark.parametrize(
    ("gates", "statuses", "words"),
    [
        (GATES, "fail fail", "worse beyond noise: `cost_usd`"),
        ("regressions: {max: 1}\ncase_regressions: {max: 1}", "pass pass", "broken: `c3`"),
        ("regressions: {max: 0}\nmargins: {cost_usd: {pct: 60}}", "pass", "within margin"),
        ("pass_rate: {min: 0.95, max: 0.95}", "pass pass", "95.0% is at least 95.0%"),
        ("pass_rate: {min: 0.951}", "fail", "noise could have flipped"),
        ("pass_rate: [{min_delta: -0.05}, {min_delta_pct: -4}]", "pass fail", "−5.0%, is below −4.0%"),
        ("pass_rate: {min_delta: -0.1, interval: true}", "fail", "worst end"),
        ("pass_rate: {min_delta: -0.3, interval: true}", "pass", "worst end"),
        ("cost_usd: {max_delta: 0.01, max_delta_pct: 20}", "pass fail", "+50.0%, is above +20.0%"),
        ("cost_usd: {max: 0.02, max_delta_pct: 20}\nregressions: {max: 0}" + ACCEPT_COST, "fail pass pass", "larger"),
        ("case_regressions: {max: 0}\npass_rate: {min_delta: 0}\naccept: [{case: c3}]", "pass pass", "accepted"),
        ("case_regressions: [{max: 0, tag: help}, {max: 0, tag: billing}]", "pass fail", "[tag billing]"),
        ("pass_rate: [{min: 1, tag: help}, {min: 1, tag: billing}]", "pass fail", "0.0% is below"),
        ("tokens: [{max: 5}, {max: 5, on_missing: skip}]", "fail skip", "no data"),
        ("score.exact_match: {min: 0.99}\nlatency_p95_ms: {max: 60000}", "fail pass", "0.950 is below"),
        ("case_passes: {min: 1, of: 1}", "fail", "passed too rarely: `c3`"),
    ],
)
def test_rule(change, gates, statuses, words):
    change.write({"gates.yaml": gates})
    result = change.agentlens("compare", "--candidate", "1", "--baseline", "2", "--gates", "gates.yaml")
    assert " ".join(gate["status"] for gate in result.report["gates"]) == statuses
    assert result.code == ("fail" in statuses)
    assert words in result.stdout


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
