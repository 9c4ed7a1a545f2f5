"""`agent: {pytest: PATH}`, through the command."""

import pytest
from shops import GATES

APP = """
    def shout(text):
        return text.upper()

    def whisper(text):
        return text.lower()
"""
TESTS = """
    from app import shout, whisper

    def test_shout():
        assert shout("a") == "A"

    def test_whisper():
        assert whisper("A") == "a"

    def test_empty():
        assert shout("") == ""
"""
ASKING = """
    import json, os, urllib.request

    def ask(text):
        body = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
QUICK = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def start(project, files=None, path="tests", more=""):
    files = {"tests/test_app.py": TESTS} if files is None else files
    project.commit({"suite.yaml": f"agent: {{pytest: {path}}}\n{more}", "gates.yaml": GATES, "app.py": APP, **files})


def check(project, *more, env=None):
    return project.agentlens(
        "check", "suite.yaml", "--base", "HEAD", "--gates", "gates.yaml", *more, env=QUICK | (env or {})
    )


def run(project, *more, env=QUICK):
    result = project.agentlens("run", "suite.yaml", *more, env=env)
    assert result.report, result.output
    return {name.partition("::")[2] or name: trial for name, trial in project.trials().items()}


def note(result, start):
    return next((each for each in result.report["notes"] if each.startswith(start)), "")


def break_whisper(project):
    project.replace("app.py", "text.lower()", "text")


def test_each_test_ends_as_it_does_under_pytest(project):
    tests = """
        import os, time, unittest, pathlib, pytest
        from app import shout

        @pytest.fixture(scope="module")
        def leaky():
            yield
            os.remove("no such lock")

        @pytest.fixture
        def broken():
            raise OSError("no database")

        @pytest.mark.parametrize("text", ["a", "b::c", str(pathlib.Path(__file__))])
        def test_ok_parameters(text, tmp_path, monkeypatch, capsys, wide):
            print(text)
            assert capsys.readouterr().out == text + "\\n"
        def test_assertion(): assert shout("a") == "b"
        def test_raises(): len(1)
        def test_setup(broken): pass
        def test_ok_first_user(leaky): pass
        def test_last_user(leaky): pass
        def test_skipped(): pytest.skip("no key")
        @pytest.mark.xfail
        def test_xfailed(): assert False
        @pytest.mark.xfail(strict=True)
        def test_ok_xpassed(): pass
        @pytest.mark.xfail(run=False)
        def test_not_run(): pass
        async def test_never_awaited(): pass
        def test_hangs(): time.sleep(60)
        def test_kills(): os._exit(0)
        def test_exits(): pytest.exit("enough", 0)
        def test_ok_afterwards(): pass

        class Classic(unittest.TestCase):
            @classmethod
            def setUpClass(cls): cls.word = "a"
            def test_ok(self): self.assertEqual(shout(self.word), "A")
            def test_unequal(self): self.assertEqual(1, 2)
            def test_subtests(self):
                for number in (1, 2, 1):
                    with self.subTest(number): self.assertEqual(number, 1)

        class Awaiting(unittest.IsolatedAsyncioTestCase):
            async def test_ok(self): pass
    """
    files = {
        "tests/test_app.py": tests,
        "tests/test_optional.py": "import pytest\npytest.importorskip('absent')\ndef test_it(): pass",
        "tests/conftest.py": "import pytest\n@pytest.fixture(scope='session')\ndef wide(): pass",
        "pytest.ini": "[pytest]\naddopts = -x -n 2 -p xdist.plugin --lf --pdb --strict-markers",
    }
    start(project, files, more="timeout_s: 3")
    trials = run(project)
    assert len(trials) == 22
    assert {name for name, trial in trials.items() if trial.passed} == {name for name in trials if "test_ok" in name}
    assert not [name for name, trial in trials.items() if trial.unscored]
    assert "test_ok_parameters[tests/test_app.py]" in trials
    assert trials["test_assertion"].scores[0].reason.startswith("assert 'A' == 'b'")
    assert 'assert shout("a") == "b"' in trials["test_assertion"].trace.traceback
    assert "no such lock" in trials["test_last_user"].trace.error
    assert trials["test_skipped"].trace.error == "skipped: no key"
    assert trials["tests/test_optional.py"].trace.error.startswith("skipped: could not import")
    assert trials["test_hangs"].trace.timed_out
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("path", "test", "code"),
    [
        ("tests", "tests/test_app.py", "app.py"),
        ("tests", "tests/test_app.py", "tests/app.py"),
        (".", "test_app.py", "app.py"),
        ("evals", "evals/test_app.py", "evals/app.py"),
        ("evals/checks.py", "evals/checks.py", "app.py"),
    ],
)
def test_a_broken_test_is_named_wherever_the_code_lies(project, path, test, code):
    project.commit({"suite.yaml": f"agent: {{pytest: {path}}}", "gates.yaml": GATES, code: APP, test: TESTS})
    project.replace(code, "text.lower()", "text")
    result = check(project)
    assert (result.code, result.cases("regressed")) == (1, [f"{test}::test_whisper"]), result.output
    assert "assert 'A' == 'a'" in result.output
    assert not note(result, "This change edits")


def test_removed_and_weakened_tests_are_shown_and_no_others(project):
    tests = """
        import json, pathlib, pytest
        from app import shout, whisper
        from helpers import same, other

        def test_weakened(): assert whisper("A") == "a"
        def test_removed(): assert whisper("B") == "b"
        def test_by_helper(): assert same(whisper("A"), "a")
        def test_by_fixture(wanted): assert whisper("A") == wanted
        def test_by_data(): assert whisper("A") == json.loads((pathlib.Path(__file__).parent / "a.json").read_text())
        def test_untouched(): assert other()
        @pytest.mark.parametrize("text", ["a", "b"])
        def test_rows(text): assert shout(text)
        class TestTwo:
            def test_marked(self): assert whisper("A") == "a"
            def test_beside(self): pass
    """
    files = {
        "tests/test_app.py": tests,
        "tests/helpers.py": "def same(a, b): return a == b\ndef other(): return True",
        "tests/conftest.py": "import pytest\n@pytest.fixture\ndef wanted(): return 'a'",
        "tests/a.json": '"a"',
    }
    start(project, files)
    project.replace("tests/test_app.py", 'weakened(): assert whisper("A") == "a"', 'weakened(): assert whisper("A")')
    project.replace("tests/test_app.py", "def test_removed", "# A comment.\ndef unused")
    project.replace("tests/test_app.py", '"b"])', '"b", "c"])')
    project.replace("tests/test_app.py", "    def test_marked", "    @pytest.mark.xfail\n    def test_marked")
    project.replace("tests/helpers.py", "a == b", "True")
    project.replace("tests/conftest.py", "'a'", "'a'.lower()")
    project.write({"tests/a.json": '"a" ', "tests/README.md": "Notes."})
    result = check(project)
    assert result.code == 0, result.output
    assert "test_removed" in note(result, "This change removes 1 case")
    edited = {case.rpartition("::")[2] for case in result.report["changed_cases"]}
    assert edited == {"test_weakened", "test_by_helper", "test_by_fixture", "test_by_data", "test_marked"}
    assert "+def same(a, b): return True" in str(result.report)


@pytest.mark.parametrize("importer", ["tests/test_app.py", "tests/conftest.py"])
def test_a_test_that_needs_what_the_base_lacks_hides_no_break(project, importer):
    start(project, {"tests/test_app.py": TESTS, "tests/conftest.py": ""})
    project.write({"app.py": APP + "\n    def sing(): return 1"})
    with (project.root / importer).open("a") as file:
        file.write("from app import sing\ndef test_sing(): assert sing()\n")
    assert (harmless := check(project)).code == 0, harmless.output
    break_whisper(project)
    result = check(project)
    assert (result.code, result.cases("regressed")) == (1, ["tests/test_app.py::test_whisper"]), result.output


def test_a_new_signature_hides_no_break(project):
    start(project)
    project.replace("app.py", "whisper(text)", "whisper(text, soft)")
    project.replace("tests/test_app.py", 'whisper("A")', 'whisper("A", soft=True)')
    break_whisper(project)
    assert check(project).cases("regressed") == ["tests/test_app.py::test_whisper"]


def test_a_stricter_test_faces_both_sides_and_memory_forgets_the_old_one(project):
    start(project)
    assert check(project).code == 0
    project.replace("tests/test_app.py", '== "a"', '== "a!"')
    result = check(project)
    assert (result.code, result.report["unprotected_cases"]) == (0, ["tests/test_app.py::test_whisper"]), result.output


def test_the_base_gets_the_candidates_configuration_and_keeps_its_own_file(project):
    reading = "def test_version(): assert 'one' in open('pyproject.toml').read()"
    options = "[tool.pytest.ini_options]\naddopts = '--strict-markers'\n"
    start(project, {"tests/test_app.py": TESTS, "tests/test_v.py": reading, "pyproject.toml": f"# one\n{options}"})
    new = "import pytest\n@pytest.mark.slow\ndef test_new(): pass"
    project.write({"pyproject.toml": f"{options}markers = ['slow']", "tests/test_new.py": new})
    result = check(project)
    assert result.cases("regressed") == ["tests/test_v.py::test_version"], result.output
    assert result.named("cases", "tests/test_new.py::test_new")["status"] == "unchanged"


def test_a_change_that_makes_tests_skip_breaks_them(project):
    whole = "import pytest\npytest.importorskip('extra')\ndef test_it(): pass"
    one = "import app, pytest\n@pytest.mark.skipif(not app.ON, reason='off')\ndef test_on(): pass"
    files = {"tests/test_app.py": TESTS, "tests/test_whole.py": whole, "tests/test_one.py": one, "extra.py": ""}
    start(project, files | {"app.py": APP + "\n    ON = True"})
    (project.root / "extra.py").unlink()
    project.replace("app.py", "True", "False")
    assert sorted(check(project).cases("regressed")) == ["tests/test_one.py::test_on", "tests/test_whole.py"]


def test_a_suite_that_is_skipped_gets_no_verdict(project):
    start(project, {"tests/test_app.py": TESTS + "\n    import pytest\n    pytestmark = pytest.mark.skip('no key')"})
    result = check(project)
    assert result.code == 3 and "skipped: no key" in result.output


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tests/test_app.py": "import absent"}, "No module named 'absent'"),
        ({"tests/conftest.py": "1 / 0"}, "ZeroDivisionError"),
        ({"tests/test_app.py": "import os\nos._exit(0)"}, "pytest ended early"),
        ({"tests/test_app.py": ""}, "collects no test"),
        ({"pytest.ini": "[pytest]\naddopts = --absent"}, "unrecognized arguments: --absent"),
        ({"suite.yaml": "agent: {pytest: absent}"}, "`absent` is no file or folder"),
        ({"suite.yaml": "agent: {pytest: tests}\ncases: [{id: a, input: b}]"}, "suite.yaml:2"),
        (
            {"tests/test_id.py": "import pytest, time\n@pytest.mark.parametrize('a', [time.time()])\ndef test(a): 1"},
            "needs the same id in every run",
        ),
    ],
)
def test_tests_that_cannot_be_run_are_refused(project, files, message):
    start(project)
    project.write(files)
    result = check(project)
    assert result.code == 2 and message in result.output, result.output


def test_no_repetition_sees_what_another_left(project):
    tests = """
        import pathlib, pytest
        seen = []

        @pytest.fixture(scope="session")
        def calls(): return []

        def test_fresh(calls, request):
            file = pathlib.Path("left")
            assert not (seen or calls or file.exists() or request.config.cache.get("ran", None))
            seen.append(1), calls.append(1), file.touch(), request.config.cache.set("ran", 1)
    """
    start(project, {"tests/test_app.py": tests})
    result = project.agentlens("run", "suite.yaml", "--repetitions", 4, env=QUICK)
    assert result.named("metrics", "pass_rate")["candidate"] == 1, result.output


def test_model_calls_are_traced_shared_and_replayed(project, model):
    tests = """
        import pytest
        from app import ask

        @pytest.fixture(scope="session")
        def answer(): return ask("c9")

        def test_own(): assert ask("c1") == "C1"
        def test_first(answer): assert answer == "C9"
        def test_second(answer): assert answer == "C9"
    """
    start(project, {"tests/test_app.py": tests, "app.py": ASKING}, more="concurrency: 1")
    project.write({"notes.txt": "one"})
    first = check(project, env=model.env)
    assert first.code == 0, first.output
    assert sorted(trial.trace.tokens for trial in project.trials().values()) == [103, 119, 119]
    assert len(model.requests) == 3
    project.write({"notes.txt": "two"})
    assert check(project, env=model.env).code == 0
    assert len(model.requests) == 3


def test_tests_are_chosen_by_their_marks_among_several_suites(project):
    marked = TESTS.replace("def test_whisper", "import pytest\n    @pytest.mark.quiet\n    def test_whisper")
    other = "agent: app:shout\ncases: [{id: a, input: a, evaluators: no_error}]"
    start(project, {"tests/test_app.py": marked, "other.yaml": other})
    break_whisper(project)
    result = check(project, "other.yaml", "--tag", "quiet")
    assert result.code == 1, result.output
    assert [case["id"] for suite in result.report["suites"] for case in suite["cases"]] == [
        "tests/test_app.py::test_whisper"
    ]


def test_a_test_gets_what_earlier_tests_left_for_it_and_runs_no_others(project):
    tests = """
        import pytest
        scores, token = [], None

        @pytest.fixture(scope="module")
        def notes(): return {}

        @pytest.mark.parametrize("score", [1, 0])
        def test_row(score): scores.append(score)
        def test_log_in():
            global token
            token = "t"
        def test_unrelated():
            scores = []
            scores.append(print("unrelated ran"))
        def test_note(notes): notes["token"] = token
        class TestSteps:
            def test_first(self): TestSteps.order = 7
            def test_last(self, notes): assert (self.order, notes, scores) == (7, {"token": "t"}, [1, 0])
    """
    start(project, {"tests/test_app.py": tests})
    (trial,) = run(project, "--case", "tests/test_app.py::TestSteps::test_last").values()
    assert trial.passed and "unrelated ran" not in trial.trace.printed, trial


def test_an_answer_that_is_drawn_at_import_is_drawn_for_each_repetition(project, model):
    tests = "from app import ask\nANSWER = ask('c1')\ndef test_it(): assert ANSWER == 'odd'"
    start(project, {"tests/test_app.py": tests, "app.py": ASKING})
    model.reply = lambda text, request: ("even", "odd")[len(model.requests) % 2]
    result = project.agentlens("run", "suite.yaml", "--repetitions", 2, env=QUICK | model.env)
    assert result.named("metrics", "pass_rate")["candidate"] == 0.5, result.output


def test_each_side_imports_the_tests_once_and_its_clients_are_traced(project, model, tmp_path):
    app = (
        ASKING.replace('os.environ["OPENAI_BASE_URL"]', "URL")
        + """
    URL = os.environ["OPENAI_BASE_URL"]
    with open(os.environ["IMPORTS"], "a") as log: log.write(".")
    """
    )
    tests = "import app, pytest\n@pytest.mark.parametrize('a', ['c1', 'c2', 'c3'])\ndef test(a): assert app.ask(a)"
    start(project, {"tests/test_app.py": tests, "app.py": app})
    project.write({"notes.txt": "harmless"})
    result = check(project, env=model.env | {"IMPORTS": str(tmp_path / "imports")})
    assert (result.code, (tmp_path / "imports").read_text()) == (0, ".."), result.output
    assert [len(trial.trace.model_calls) for trial in project.trials().values()] == [1, 1, 1]
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_a_replay_lets_no_call_out_while_the_tests_are_listed(project, model):
    tests = """
        from app import ask
        try: ask("c9")
        except OSError: pass
        def test_it(): assert ask("c1") == "C1"
    """
    junit = "agent: {junit: {command: [sh, -c, 'true'], path: a.xml}}"
    start(project, {"tests/test_app.py": tests, "app.py": ASKING, "junit.yaml": junit})
    run(project, "--cassette", "calls.jsonl", env=QUICK | model.env)
    asked, replay = len(model.requests), ("--cassette", "calls.jsonl", "--cassette-mode", "replay")
    result = check(project, *replay, env=model.env)
    assert (result.code, len(model.requests)) == (0, asked), result.output
    assert "no cassette can replay" in project.agentlens("run", "junit.yaml", *replay).output


WORDS = """
    import app, conftest, pytest

    @pytest.mark.parametrize("word", "ABC")
    def test_word(word, shared): conftest.scores.append(app.whisper(word) != word)
"""
CONFTEST = """
    import pytest
    scores = []

    def require_all():
        assert scores == [True] * len(scores) and len(scores) % 3 == 0, "too few"
"""
SHARED = "\n    @pytest.fixture(scope='session')\n    def shared(): pass\n"


@pytest.mark.parametrize(
    "final",
    [
        SHARED + "    def pytest_sessionfinish(session): session.exitstatus = int(scores != [True] * 3)",
        SHARED + "    def pytest_terminal_summary(): all(scores) or pytest.exit('too few', 1)",
        "\n    @pytest.fixture(scope='session')\n    def shared():\n        yield\n        require_all()",
        "\n    @pytest.fixture(scope='module', params=[1, 2])\n"
        "    def shared(request): request.param == 1 and request.addfinalizer(require_all)",
    ],
    ids=["exit status", "exit", "teardown", "finalizer"],
)
def test_a_check_that_comes_after_the_tests_counts(project, final):
    start(project, {"tests/test_app.py": WORDS, "tests/conftest.py": CONFTEST + final})
    project.replace("app.py", "text.lower()", "text.lower().replace('a', 'A')")
    result = check(project)
    assert (result.code, result.cases("regressed")) == (1, ["(whole session)"]), result.output
    assert not result.report["unprotected_cases"]


def test_an_ending_that_checks_nothing_costs_no_second_run(project):
    ending = """
    def pytest_sessionfinish(session): print(session.exitstatus, scores)

    @pytest.fixture(scope="session")
    def shared():
        assert not scores
        yield
        scores.clear()
    """
    start(project, {"tests/test_app.py": WORDS, "tests/conftest.py": CONFTEST + ending})
    assert len(run(project)) == 3
