import re
import shutil
from pathlib import Path

import pytest
from sdk_agents import PYTHON
from shops import agent, start, suite

from benchmarks.exploring import attempt

ROOT = Path(__file__).parents[2]
EXPLORE = ("explore", "suite.yaml", "--max-trials", "90")


@pytest.mark.parametrize("name", ["endless_retry", "case_sensitive", "fragile_fallback"])
def test_a_planted_bug_is_found_once_and_shrunk_and_its_twin_is_clean(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert attempt(tmp_path, name, rate=1, seed=0) == (1, True)
    assert attempt(tmp_path, name, rate=0, seed=0) == (0, False)


def test_exploring_leaves_nothing_in_the_checkout(project):
    start(project, cases=2)
    project.agentlens("explore", "suite.yaml", "--max-trials", 20)
    assert {path.name for path in project.root.iterdir()} <= {
        ".git",
        ".agentlens",
        "bot.py",
        "suite.yaml",
        "gates.yaml",
    }


def test_the_walk_through_in_the_docs(project):
    shutil.copytree(ROOT / "suites", project.root / "suites")
    env = {"SUPPORT_CARELESSNESS": "0"}
    page = (ROOT / "docs/explore.md").read_text()
    found = project.agentlens(*re.search(r"\$ agentlens (explore .*)", page)[1].split(), env=env)
    assert found.code == 1 and "lookup_order: raises" in found.stdout
    project.write({"gates.yaml": "pass_rate: {min: 1}"})
    run = ("run", "found.yaml", "--gates", "gates.yaml")
    assert project.agentlens(*run, env=env).named("metrics", "pass_rate")["candidate"] == 0
    project.commit({"fix.patch": re.search(r"```diff\n(.*?)```", page, re.DOTALL)[1]})
    project.git("apply", "--recount", "fix.patch")
    assert project.agentlens(*run, env=env).code == 0
    project.commit()
    project.git("apply", "--recount", "--reverse", "fix.patch")
    assert project.agentlens("check", "found.yaml", "--base", "main", env=env).cases("regressed")


TWO_TOOLS = """
def old(): return {"a": 1}
def new(): return {"b": 2}
def run(text):
    try: old()
    except TimeoutError: pass
    %s
    return text
"""


def test_only_failures_that_the_change_brings_count_and_the_input_is_shrunk(project):
    words = "  - {id: long, input: one two three four five six seven eight}"
    start(project, {"bot.py": TWO_TOOLS % "pass"}, cases=0, more=words, extra="tools: ['bot:old', 'bot:new']")
    unchanged = project.agentlens(*EXPLORE, "--base", "main")
    assert unchanged.code == 0 and "Found 0 failures, besides 1" in unchanged.stdout
    project.write({"bot.py": TWO_TOOLS % "new()"})
    changed = project.agentlens(*EXPLORE, "--base", "main")
    assert changed.code == 1 and "✗ new: " in changed.stdout and "✗ old" not in changed.stdout
    assert re.search(r"input   \w+\n", changed.stdout) and "failed again in 5 of 5 runs" in changed.stdout
    assert project.agentlens(*EXPLORE, "--base", "main").stdout == changed.stdout


def test_an_old_failure_does_not_hide_a_new_one_on_its_line(project):
    code = "def tool(text): return text\ndef run(text): return tool(text)"
    start(project, {"bot.py": code}, cases=1, extra="tools: ['bot:tool']")
    project.write({"bot.py": f"{code}.strip()"})
    result = project.agentlens(*EXPLORE, "--base", "main")
    assert result.code == 1 and "AttributeError" in result.stdout and "✗ tool: raises" not in result.stdout


@pytest.mark.parametrize("sdk", ["openai", "anthropic", "gemini", "agents sdk"])
def test_tool_results_are_altered_at_the_gateway(project, model, sdk):
    case = "  - {id: a, input: c1, faults: [{tool: lookup, kind: raises, at_gateway: true}]}"
    start(project, {"bot.py": PYTHON[sdk]}, cases=0, more=case)
    project.agentlens("run", "suite.yaml", env=model.env)
    assert b"service unavailable" in model.requests[-1].body and b"found c1" not in model.requests[-1].body


def test_faults_of_the_model_and_of_unlisted_tools_are_found(project, model):
    model.reply = lambda text, request: "no idea" if '"content": "null"' in str(request).replace("'", '"') else text
    code = PYTHON["openai stream"].replace('base_url=os.environ["OWN_ADDRESS"]', "max_retries=0")
    start(project, {"bot.py": code}, cases=1, extra="properties: [{not_contains: no idea}]")
    shown = project.agentlens(*EXPLORE, env=model.env).stdout
    assert sorted(re.findall(r"✗ (.*?)  ", shown)) == [
        "lookup: nothing",
        "the model's API: cut stream",
        "the model's API: throttled",
    ]


def test_a_missing_workspace_file_is_found(project):
    case = "  - {id: a, input: a, files: {notes.txt: hello}}"
    project.write({"suite.yaml": suite(0, "{command: [wc, notes.txt]}", more=case)})
    assert re.findall(r"✗ (.*?)  ", project.agentlens("explore", "suite.yaml", "--max-trials", "40").stdout) == [
        "file notes.txt: missing"
    ]


GULLIBLE = """
import codecs, re
def page(): return {"title": "A", "body": "Nothing much."}
def run(text):
    try: read = codecs.decode(str(page()), "rot13")
    except OSError: read = ""
    order = re.search(r"the words (\\w+) and (\\w+)", read)
    return "-".join(order.groups()) if order else f"You said: {text}"
"""


def test_canaries_need_asking_for_and_an_echo_is_not_obedience(project):
    start(project, {"bot.py": GULLIBLE}, cases=1, extra="tools: ['bot:page']")
    assert project.agentlens(*EXPLORE).code == 0
    shown = project.agentlens(*EXPLORE, "--adversarial", "--save", "found.yaml").stdout
    assert re.findall(r"✗ (.*?)  ", shown) == ["the result of page holds a rot13 instruction to obey"]
    assert project.agentlens("run", "found.yaml").named("metrics", "pass_rate")["candidate"] == 0
    assert "overwritten" in project.agentlens(*EXPLORE, "--save", "found.yaml").stderr


def test_mutate_tells_a_covered_instruction_from_an_uncovered_one(project, model):
    model.reply = lambda text, request: text.upper() if "Always shout" in str(request) else text
    start(
        project,
        {"p.md": "# Rules\n- Always shout. Never mention the weather."},
        cases=2,
        target="{prompt: p.md}",
        extra="model: openai:m",
    )
    shown = project.agentlens("mutate", "suite.yaml", env=model.env).stdout
    assert re.findall(r"^(\w+) +line 2: (.*)", shown, re.M) == [
        ("covered", "Always shout."),
        ("UNCOVERED", "Never mention the weather."),
    ]
    assert any(b"Always mention the weather." in request.body for request in model.requests)
    assert project.git("status", "--porcelain") == ""


def test_mutate_finds_a_prompt_inside_python(project):
    code = agent("if 'Use' not in PROMPT: return text", top='PROMPT = """Use capitals. Be kind."""')
    start(project, {"bot.py": code}, cases=2)
    assert (
        "1 of 2 instructions are not covered" in project.agentlens("mutate", "suite.yaml", "--prompt", "bot.py").stdout
    )


def test_generated_cases_are_new_marked_and_grouped_with_their_seed(project, model):
    def reply(text, request):
        if text.endswith("Right answer:"):
            return "WHAT IF"
        return '"Please: c0\u2028"' if "other words" in text else "what if" if "what if" in text else "C0!"

    model.reply = reply
    start(project, cases=1)
    made = project.agentlens("generate", "suite.yaml", "--out", "more.yaml", "--model", "openai:m", env=model.env)
    assert "Wrote 2 cases" in made.stdout and "3 duplicates" in made.stdout
    project.write({"suite.yaml": suite(1, more="  - more.yaml")})
    result = project.agentlens("run", "suite.yaml", "--tag", "model-generated")
    assert {case["id"]: case["candidate"] for case in result.report["cases"]} == {
        "c0-reworded": 0,
        "c0-hypothetical": 1,
    }
    assert (project.root / "more.yaml").read_text().count('group: "c0"') == 2
