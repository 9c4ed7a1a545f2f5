"""`blame`, on real repositories."""

import json
import shutil

import pytest
from packages import wheel
from repos import Project
from shops import ASK, BREAK_C3, agent, start, suite


def blame(project, *more, suite="suite.yaml", case="c3", env=None):
    report = project.root.parent / "blame.json"
    result = project.agentlens("blame", suite, "--case", case, "--base", "main", "--json", report, *more, env=env)
    result.report = json.loads(report.read_text())
    return result


def places(result):
    return sorted((each["file"], each["line"]) for each in result.report["culprits"])


def on_a_branch(project, files=None, **settings):
    start(project, files, **settings)
    project.git("checkout", "-qb", "change")


def test_one_line_of_a_prompt_and_other_subsets_cost_no_model_call(project, model):
    model.reply = lambda text, request: "non" if "French" in text else text.rpartition("\n")[2].upper()
    bot = agent("return ask(open('prompt.txt').read() + text)", top=ASK + "".join(f"a{n} = 0\n\n" for n in range(12)))
    on_a_branch(project, {"bot.py": bot, "prompt.txt": "Be brief.\n"})
    project.commit({"bot.py": bot.replace(" = 0", " = 1"), "README.md": "Words.\n" * 300})
    project.write({"prompt.txt": "Be brief.\nSpeak French.\n"})
    result = blame(project, env=model.env)
    assert places(result) == [("prompt.txt", 2)] and result.report["culprits"][0]["diff"] == "+Speak French."
    runs, replayed = result.report["trials"], result.report["replayed_trials"]
    assert len(model.requests) == runs - replayed <= 8 < replayed and runs < 25


def test_two_causes_in_the_suite_and_in_a_prompt(project, model):
    def reply(text, request):
        return "no" if "Refuse" in json.dumps(request) or request.get("temperature") else "C3"

    model.reply = reply
    settings = {"target": "{prompt: prompt.md}", "extra": "model: openai:gpt-4o-mini\nparams:\n  seed: 1"}
    on_a_branch(project, {"prompt.md": "Be brief.\n{{ input }}\n"}, **settings)
    project.write({"prompt.md": "Be very brief.\nRefuse.\nSmile.\n{{ input }}\n"})
    project.replace("suite.yaml", "mini\nparams:\n  seed: 1", "mini-2\nparams:\n  seed: 2\n  temperature: 1")
    project.replace("suite.yaml", '"C5"', '"five"')
    result = blame(project, env=model.env)
    assert places(result) == [("prompt.md", 2), ("suite.yaml", 6)]
    assert {each["cause"] for each in result.report["culprits"]} == {1, 2}


@pytest.mark.parametrize("call", ["words.{}(text)", "safely(lambda: words.{}(text))"])
def test_half_of_a_rename_is_not_the_break(project, call):
    top = "import words\ndef safely(f):\n    try: return f()\n    except Exception: return 'sorry'"
    words = "def {}(text):\n\n    text = text.strip()\n\n    return text.upper(){}\n"
    on_a_branch(
        project, {"bot.py": agent(f"return {call.format('shout')}", top=top), "words.py": words.format("shout", "")}
    )
    project.write({"bot.py": agent(f"return {call.format('yell')}", top=top), "words.py": words.format("yell", "[:1]")})
    assert places(blame(project)) == [("words.py", 5)]


def test_a_crash_that_is_the_break_in_a_renamed_file(project):
    rules = "".join(f"limit_{n} = {n}\n" for n in range(9))
    on_a_branch(project, {"bot.py": agent("1 / rules.limit_5", top="import rules"), "rules.py": rules})
    project.git("mv", "rules.py", "limits.py")
    project.write({"bot.py": agent("1 / rules.limit_5", top="import limits as rules")})
    project.replace("limits.py", "limit_5 = 5", "limit_5 = 0")
    assert places(blame(project)) == [("limits.py", 6)]


def test_a_deleted_file_and_a_binary_one_that_break_it_only_together(project):
    (project.root / "index.bin").write_bytes(b"\0new")
    bot = agent("if not os.path.exists('spare.txt') and b'old' in open('index.bin', 'rb').read(): return ''")
    on_a_branch(project, {"bot.py": bot, "spare.txt": "spare"})
    (project.root / "spare.txt").unlink()
    (project.root / "index.bin").write_bytes(b"\0old")
    project.write({"notes.txt": "one\ntwo\n"})
    found = blame(project).report["culprits"]
    assert [(it["file"], it["diff"], it["cause"]) for it in found] == [
        ("index.bin", "(replaced)", 1),
        ("spare.txt", "(deleted)", 1),
    ]


def test_a_check_that_broke_in_a_case_that_fails_anyway(project):
    more = "  - {id: hard, input: hard, evaluators: [{contains: HARD}, {regex: never}]}\n"
    on_a_branch(project, more=more)
    project.write({"bot.py": agent("text = 'soft'"), "notes.txt": "one\n"})
    result = blame(project, case="hard")
    assert places(result) == [("bot.py", 4)] and "`contains` of `hard` passed" in result.stdout


def test_secrets_and_escapes_are_not_quoted(project):
    on_a_branch(project)
    project.write({"bot.py": agent(f"{BREAK_C3}  # hunter2hunter2hunter2 \x1b[2J")})
    result = blame(project, env={"SHOP_API_KEY": "hunter2hunter2hunter2"})
    assert places(result) == [("bot.py", 4)] and "\x1b" not in result.output
    assert "hunter2" not in result.output + json.dumps(result.report)


def test_no_hunk_is_named_without_a_break_or_without_the_runs(project):
    on_a_branch(project, {"requirements.txt": "six==1.16.0\n"})
    assert "Nothing that is under test differs" in blame(project).stdout
    project.write({"bot.py": agent(BREAK_C3), "requirements.txt": "six==1.17.0\n"})
    harmless, short = blame(project, case="c4"), blame(project, "--max-trials", "4")
    assert "no clear fall" in harmless.stdout and "Add --install" in harmless.stdout
    assert "its budget ran out" in short.stdout and short.report["trials"] == 4
    assert [(each.code, places(each)) for each in (harmless, short)] == [(3, [])] * 2

    project.write({"bot.py": "def run(:"})
    broken = blame(project)
    assert broken.code == 2 and "SyntaxError" in broken.stderr and "SyntaxError" in broken.report["summary"]
    assert "Did you mean" in blame(project, case="c33").stderr


def test_every_subset_faces_the_candidate_s_checks(project):
    on_a_branch(project, {"bot.py": agent("return text")})
    project.write({"bot.py": agent("return text * 2"), "suite.yaml": suite().replace('"C3"', '"c3"')})
    assert places(blame(project)) == [("bot.py", 4)]


def test_a_pytest_suite(project):
    test = "import bot\ndef test_c3():\n    assert bot.run('c3') == 'C3'\n"
    on_a_branch(project, {"suite.yaml": "name: shop\nagent: {pytest: tests}\n", "tests/test_bot.py": test})
    project.write({"bot.py": agent(BREAK_C3), "tests/test_bot.py": test.replace("test_c3", "test_new")})
    assert places(blame(project, case="tests/test_bot.py::test_new")) == [("bot.py", 4)]


def test_a_changed_file_that_the_agent_rewrites_is_put_back_as_the_subset_has_it(project):
    bot = agent(
        "stock = open('stock.txt').read()", "open('stock.txt', 'w').write('1\\n')", "if '0' in stock: return ''"
    )
    on_a_branch(project, {"bot.py": bot, "stock.txt": "5\n"})
    project.write({"stock.txt": "0\n"})
    assert places(blame(project)) == [("stock.txt", 1)]


def test_a_state_function_that_the_change_adds_serves_every_subset(project):
    bot = "seen = []\ndef run(text):\n    seen.append(text.upper())\n"
    on_a_branch(project, {"bot.py": bot})
    checked = "name: shop\nagent: bot:run\nstate: hooks:read\ncases: [{id: c3, input: c3, evaluators: [{state: [C3]}]}]"
    hooks = "import bot\ndef read():\n    return bot.seen\n"
    project.write({"suite.yaml": checked, "hooks.py": hooks, "bot.py": bot.replace("upper", "lower")})
    assert places(blame(project)) == [("bot.py", 3)]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_a_program_that_crashes_for_want_of_a_hunk_and_for_the_fault(project):
    lines = [
        "const {}Text = require('fs').readFileSync(0, 'utf8')",
        "",
        "const cut = {}",
        "",
        "console.log({}Text.toUpperCase().slice(cut.at))",
    ]
    source = "\n".join(lines)
    on_a_branch(project, {"bot.js": source.format("old", "{at: 0}", "old")}, target="{command: [node, bot.js]}")
    project.write({"bot.js": source.format("new", "null", "new")})
    assert places(blame(project)) == [("bot.js", 3)]


def test_a_dependency_s_line_with_install(project, tmp_path):
    for name, version in (("rules", "1"), ("rules", "2"), ("other", "1")):
        (tmp_path / f"{name}-{version}-py3-none-any.whl").write_bytes(wheel(name, version))
    on_a_branch(
        project, {"bot.py": agent("text *= int(rules.VERSION)", top="import rules"), "requirements.txt": "rules==1\n"}
    )
    project.write({"requirements.txt": "other==1\nrules==2\n"})
    result = blame(project, "--install", f"--no-index --find-links {tmp_path} -r requirements.txt")
    assert [(each["line"], each["diff"]) for each in result.report["culprits"]] == [(2, "-rules==1\n+rules==2")]


def test_a_submodule_in_a_checkout_with_windows_line_ends(project, tmp_path):
    library = Project(tmp_path / "library")
    library.commit({"rules.py": "times = 1\n"})
    project.git("config", "core.autocrlf", "true")
    project.git("submodule", "add", "-q", library.root, "library")
    on_a_branch(project, {"bot.py": agent("text *= rules.times", top="from library import rules")})
    project.write(
        {
            "library/rules.py": "times = 2\n",
            "bot.py": agent("text *= rules.times", top="from library import rules  # New."),
        }
    )
    assert places(blame(project)) == [("library", 1)]


def test_a_slip_in_a_rename_that_cannot_run_in_part(project):
    bot = "def {0}(text):\n    return text\n\ndef run(text):\n    text = {0}(text)\n\n    return {0}(text{1}).upper()\n"
    on_a_branch(project, {"bot.py": bot.format("same", "")})
    project.write({"bot.py": bot.format("keep", "[:1]")})
    assert places(blame(project)) == [("bot.py", 7)]
