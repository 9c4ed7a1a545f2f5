"""The code of a check is part of what a case demands."""

import pytest
from shops import BREAK_C3, CHECK, agent, start, suite

from agentlens.sides.evaluator_code import EvaluatorCode, digest
from agentlens.suite.load import load_suite

OWN = "defaults: {evaluators: ['checks:right']}"
RIGHT = "def right(output, expected):\n    return output == expected\n"


def test_a_check_that_is_made_to_always_pass_is_named_with_its_diff(project):
    start(project, {"checks.py": RIGHT}, cases=4, extra=OWN)
    project.write({"bot.py": agent(BREAK_C3), "checks.py": RIGHT.replace("output == expected", "True")})
    result = project.agentlens(*CHECK, "--markdown", "../report.md", "--html", "../report.html")
    assert result.report["changed_cases"] == ["c0", "c1", "c2", "c3"]
    for text in (result.stdout, *((project.root.parent / f"report.{kind}").read_text() for kind in ("md", "html"))):
        assert "edits the code of checks" in text and "-    return output == expected\n+    return True" in text


def test_so_is_a_verify_script(project):
    checked = "agent: {command: [sh, bot.sh]}\ncases: [{id: a, input: a, evaluators: [{verify: [sh, verify.sh]}]}]"
    start(project, {"bot.sh": "touch done", "verify.sh": "test -f done", "suite.yaml": checked})
    project.write({"bot.sh": "true", "verify.sh": "true"})
    assert project.agentlens(*CHECK).report["changed_code"] == [{"file": "verify.sh", "diff": "-test -f done\n+true"}]


def test_a_stricter_check_scores_the_stored_baseline_again(project):
    start(project, {"checks.py": RIGHT}, extra=OWN)
    project.agentlens("run", "suite.yaml", "--set-baseline")
    assert "scored again" not in project.agentlens(*CHECK, "--baseline", "baseline").stdout
    project.replace("checks.py", "== expected", "== expected != 'C3'")
    result = project.agentlens(*CHECK, "--baseline", "baseline", "--name", "pr")
    assert (result.code, result.named("cases", "c3")["baseline"]) == (0, 0)
    assert "were scored again" in result.stdout and "drifted" not in result.stdout
    assert project.agentlens("compare", "--candidate", "pr").report["metrics"] == result.report["metrics"]


PROJECT = {
    "checks.py": """
        import json
        import shop.words as words
        from shop import rules
        from shop.text import tidy as clean
        LEAST = 2
        BANNED = ["a"]
        BANNED.append("b")
        def right(output):
            from shop.late import late
            return len(clean(output)) >= LEAST and rules.holds(BANNED) and words.known() and late(open("list.txt"))
        def run(text):
            return "the agent"
    """,
    "shop/__init__.py": "",
    "shop/text.py": "from .inner import strip\ndef tidy(text): return strip(text)\ndef unused(): return 1",
    "shop/inner.py": "def strip(text): return text",
    "shop/rules.py": "def holds(words): return True",
    "shop/words.py": "def known(): return True",
    "shop/late.py": "def late(file): return True",
    "list.txt": "one",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("checks.py", "LEAST = 2", "LEAST = 0", True),
        ("checks.py", 'append("b")', "clear()", True),
        ("checks.py", "def run", "right = lambda output: True\ndef run", True),
        ("shop/inner.py", "return text", "return 'fine'", True),
        *((f"shop/{name}.py", "True", "1", True) for name in ("rules", "words", "late")),
        ("list.txt", "one", "two", True),
        ("checks.py", "the agent", "another agent", False),
        ("checks.py", "LEAST = 2", "LEAST  =  2  # A comment.", False),
        ("shop/text.py", "return 1", "return 2", False),
    ],
)
def test_only_code_that_the_check_reaches_counts(project, file, old, new, counts):
    def fingerprint():
        cases = load_suite(project.root / "suite.yaml").cases
        return digest(EvaluatorCode(project.root, project.root, project.root).by_case(cases)["c0"])

    project.commit({**PROJECT, "suite.yaml": suite(1, "checks:run", OWN)})
    before = fingerprint()
    project.replace(file, old, new)
    assert (fingerprint() != before) == counts
