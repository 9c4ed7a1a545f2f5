import json
import shutil

import pytest
import yaml
from importers.promptfoo.projects import NAMES, RECORDED, ProjectModel, import_into, verdicts_in_agentlens
from servers import Server

from agentlens.core.errors import UsageError
from agentlens.importers.promptfoo.convert import convert
from agentlens.suite.load import load_suite

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")


def converted(folder, **config):
    (folder / "promptfooconfig.yaml").write_text(
        json.dumps({"prompts": ["Say {{word}}"], "providers": ["openai:gpt-4o-mini"]} | config)
    )
    conversion = convert(folder, folder / "suite.yaml")
    conversion.write()
    return conversion


@pytest.mark.parametrize("name", [pytest.param(name, marks=[needs_node] * (name == "javascript")) for name in NAMES])
def test_verdicts_are_those_of_the_real_promptfoo(project, name):
    with ProjectModel() as model:
        assert verdicts_in_agentlens(project, name, model) == json.loads(RECORDED.read_text())[name]


def test_a_plain_project_becomes_a_plain_suite(tmp_path):
    conversion = converted(
        tmp_path,
        defaultTest={"assert": [{"type": "not-icontains", "value": "sorry"}]},
        tests=[{"vars": {"word": "hi"}, "assert": [{"type": "equals", "value": "{{word}}", "metric": "right"}]}],
        outputPath="out.json",
    )
    written = {path.relative_to(tmp_path).as_posix(): text for path, text in conversion.files.items()}
    assert written.pop("suite-prompts/prompt.j2") == "Say {{word}}"
    assert {name: yaml.safe_load(text) for name, text in written.items()} == {
        "suite.yaml": {
            "agent": {"prompt": "suite-prompts/prompt.j2"},
            "model": "openai:gpt-4o-mini",
            "params": {"temperature": 0, "max_tokens": 1024},
            "defaults": {"evaluators": [{"not_contains": {"value": "sorry", "ignore_case": True}}]},
            "cases": ["suite.cases.yaml"],
        },
        "suite.cases.yaml": [
            {"id": "hi", "input": {"word": "hi"}, "evaluators": [{"exact_match": "hi", "name": "right"}]}
        ],
    }
    assert conversion.notes == ["`outputPath` is left out; it decides no verdict."]


def test_several_providers_share_one_case_file(tmp_path):
    conversion = converted(tmp_path, providers=["openai:gpt-5-mini", "echo"], tests=[{"vars": {"word": ["1e3", "no"]}}])
    suites = [load_suite(path) for path in conversion.suites]
    assert [suite.name for suite in suites] == ["suite-openai-gpt-5-mini", "suite-echo"]
    assert suites[0].subject.params == {}
    assert {case.file.name for suite in suites for case in suite.cases} == {"suite.cases.yaml"}
    assert [case.input["word"] for case in suites[1].cases] == ["1e3", "no"]


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("judged", "prompt.txt", "{{text}}", "{{text | length}}"),
        ("templates", "prompt.md", "\nend", "\nfin"),
        ("python", "shop.py", "len(prompt)}", "99}"),
    ],
)
def test_check_catches_a_later_edit_of_the_original_files(project, name, file, old, new):
    (suite,) = import_into(project, name)
    project.commit()
    project.git("switch", "-qc", "change")
    project.replace(file, old, new)
    with ProjectModel() as model:
        result = project.agentlens("check", suite, "--base", "main", env=model.env)
    assert result.cases("regressed"), result.output


@needs_node
def test_an_http_provider_gets_the_prompt_and_the_environment(project):
    class Service(Server):
        def answer(self, request):
            return 200, {"reply": f"{request.json['question']} {request.headers['X-Team']}"}

    with Service() as service:
        config = {"body": {"question": "{{prompt}}"}, "headers": {"x-team": "{{env.TEAM}}"}}
        converted(
            project.root,
            providers=[{"id": service.url, "config": config | {"transformResponse": "json.reply"}}],
            tests=[{"vars": {"word": '"hi"'}}],
        )
        project.agentlens("run", "suite.yaml", env={"TEAM": "blue"})
    assert project.trials()["hi"].trace.output == 'Say "hi" blue'


def test_a_score_beyond_one_never_decides_a_threshold(project):
    tests = [{"vars": {"word": "hi"}, "threshold": 0.5, "assert": [{"type": "python", "value": "len(output)"}]}]
    converted(project.root, providers=["echo"], tests=tests)
    project.agentlens("run", "suite.yaml")
    assert "must be from 0 to 1" in project.trials()["hi"].unscored


def test_everything_that_cannot_be_carried_over_is_listed_at_once(project):
    project.write(
        {
            "promptfooconfig.yaml": """
                prompts:
                  - "{{ word | sparkle }}"
                  - file://missing.txt
                providers:
                  - echo
                  - websocket:chat
                  - {id: openai:gpt-4o, config: {apiKey: hunter2-hunter2}}
                scenarios: []
                tests:
                  - assertScoringFunction: file://score.js
                    assert:
                      - {type: moderation}
                      - {type: regex, value: (?i)hi}
                      - {type: contains, value: "{{ env.HOME }}"}
                      - {type: contains-json, value: {format: email}}
                  - file://tests.csv
            """,
            "tests.csv": "word,__expected\nhi,is-sql\n",
        }
    )
    result = project.agentlens("import", "promptfoo", "promptfooconfig.yaml", "--out", "suite.yaml")
    assert result.code == 2
    lines = result.stderr.splitlines()
    named = {2: "sparkle", 3: "missing.txt", 6: "websocket:chat", 7: "apiKey", 8: "scenarios"}
    named |= {10: "assertScoringFunction", 12: "moderation", 13: "(?i)hi", 14: "env", 15: "format"}
    for place, name in [*((f"yaml:{line}:", name) for line, name in named.items()), ("tests.csv:2:", "is-sql")]:
        assert any(place in line and name in line for line in lines), (place, name, result.stderr)
    assert "hunter2" not in result.output
    assert not (project.root / "suite.yaml").exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"providers": []}, "no `providers`"),
        ({"providers": [7]}, "must be a mapping"),
        ({"tests": [{"assert": "equals"}]}, "`assert` cannot be"),
        ({"tests": [{"assert": [{"type": "cost"}]}]}, "needs a `threshold`"),
        ({"tests": [{"assert": [{"type": "is-json", "value": {"type": "thing"}}]}]}, "not a valid JSON Schema"),
        ({"tests": [{"vars": {"word": "file://none/*.txt"}}]}, "matches no file"),
        ({"tests": [{"providers": ["nobody"]}]}, "match nothing"),
        ({"tests": [{"threshold": 3, "assert": [{"type": "is-json"}]}]}, "judged by 3"),
        ({"prompts": ["{% if word %}"]}, "`endif` is missing"),
    ],
)
def test_a_faulty_configuration_is_explained(tmp_path, config, message):
    with pytest.raises(UsageError, match=message):
        converted(tmp_path, **config)


def test_files_that_windows_saved(project):
    config = "prompts: [file://prompts.txt]\nproviders: [echo]\ntests: file://tests.csv"
    files = {
        "promptfooconfig.yaml": config,
        "prompts.txt": "Not {{word}}\n---\nSay {{word}}",
        "tests.csv": "word;__expected\ncafé;Say café\n",
    }
    for name, text in files.items():
        (project.root / name).write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    conversion = convert(project.root, project.root / "suite.yaml")
    conversion.write()
    project.agentlens("run", conversion.suites[1])
    assert [(trial.trace.output, trial.passed) for trial in project.trials().values()] == [("Say café", True)]
