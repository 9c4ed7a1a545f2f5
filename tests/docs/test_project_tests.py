"""The examples of docs/tests.md, each with a harmless change and a breaking one."""

import shutil

import pytest
from docs.examples import runs
from docs.reader import AGENT, Shop
from shops import GATES


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return shop


def check(shop):
    return shop.agentlens("check", "suite.yaml", "--base", "main", "--gates", "gates.yaml", env=shop.env)


@runs(suite="tests#pytest", script="tests#pytest/2")
def test_pytest(shop, suite, script):
    tests = """
        from support.agent import run

        def test_refund():
            assert "for order 1234" in str(run("Please refund order 1234"))

        def test_greeting():
            assert run("Hello")
    """
    shop.commit({"suite.yaml": suite, "gates.yaml": GATES, "tests/test_support.py": tests})
    shop.replace(AGENT, "import re\n", "import re  # For order numbers.\n")
    assert shop.shell(script).code == 0
    shop.break_refunds()
    broken = shop.shell(script)
    assert broken.code == 1 and "1 case broke (`tests/test_support.py::test_refund`)" in broken.output
    assert "assert 'for order 1234' in" in broken.output


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
@runs(suite="tests#any-other-runner")
def test_another_runner(shop, suite):
    tests = """
        import assert from "node:assert";
        import { describe, test } from "node:test";
        import { shout } from "./app.mjs";

        describe("shout", () => {
          test("a word", () => assert.equal(shout("a"), "A"));
          test("nothing", () => assert.equal(shout(""), ""));
        });
    """
    app = "export const shout = (text) => text.toUpperCase();"
    shop.commit({"suite.yaml": suite, "gates.yaml": GATES, "app.mjs": app, "app.test.mjs": tests})
    for file in ("app.mjs", "app.test.mjs"):
        shop.replace(
            file, "{ shout }" if "test" in file else "shout", "{ yell as shout }" if "test" in file else "yell"
        )
    assert (harmless := check(shop)).code == 0, harmless.output
    shop.replace("app.mjs", ".toUpperCase()", "")
    broken = check(shop)
    assert (broken.code, broken.cases("regressed")) == (1, ["shout::a word"]), broken.output
    assert "'a' == 'A'" in broken.output


@runs(suite="tests#tests-from-the-change-code-from-each-side")
def test_saying_which_files_are_tests(shop, suite):
    tests = """
        from helpers import read

        def test_rule():
            assert read("wanted.jsonl") in read("tests/rules.txt")

        def test_other():
            assert read("wanted.jsonl")
    """
    files = {
        "helpers.py": "def read(name): return open(name).read()",
        "wanted.jsonl": "30",
        "tests/rules.txt": "30 days",
    }
    shop.commit({"suite.yaml": suite, "gates.yaml": GATES, "tests/test_rules.py": tests, **files})
    shop.write({"wanted.jsonl": "31"})
    stricter = check(shop)
    assert (stricter.code, stricter.report["unprotected_cases"]) == (0, ["tests/test_rules.py::test_rule"])
    shop.write({"wanted.jsonl": "30", "tests/rules.txt": "14 days"})
    assert check(shop).cases("regressed") == ["tests/test_rules.py::test_rule"]
