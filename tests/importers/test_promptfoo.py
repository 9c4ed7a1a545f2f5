import json
import shutil
import subprocess
from collections import Counter

import pytest
import yaml
from cloud_server import Cloud
from importers.promptfoo.projects import NAMES, RECORDED, ProjectModel, import_into, verdicts_in_agentlens
from model_server import Model, texts
from servers import Server

from agentlens.core.errors import UsageError
from agentlens.evaluators.base import CannotScore
from agentlens.evaluators.promptfoo import measures
from agentlens.importers.promptfoo.convert import convert
from agentlens.suite.fingerprint import case_fingerprints
from agentlens.suite.load import load_suite

USUAL = {"temperature": 0, "max_tokens": 1024}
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
            providers=[
                {"id": service.url, "config": config | {"transformResponse": "(json) => {\n  return json.reply;\n}"}}
            ],
            tests=[{"vars": {"word": '"hi"'}}],
        )
        project.agentlens("run", "suite.yaml", env={"TEAM": "blue"})
    trace = project.trials()["hi"].trace
    assert trace.output == 'Say "hi" blue' and trace.unseen


@needs_node
def test_a_services_refusal_is_checked_only_where_its_status_is_valid(project):
    class Service(Server):
        def answer(self, request):
            return int(request.json["status"]), {"reply": "No."}

    with Service() as service:
        config = {"body": {"status": "file://status.txt"}, "validateStatus": "status < 404"}
        project.write({"status.txt": "{{word}}"})
        tests = [{"vars": {"word": ["403", "404"]}}]
        converted(project.root, providers=[{"id": service.url, "config": config}], tests=tests)
        project.agentlens("run", "suite.yaml")
    refused, missing = (project.trials()[status].trace for status in ("403", "404"))
    assert refused.output == {"reply": "No."} and "HTTP 404" in missing.error


def test_default_options_reach_the_model_and_a_judge_may_name_a_provider(tmp_path):
    conversion = converted(
        tmp_path,
        providers=[{"id": "openai:gpt-4o", "label": "mine", "config": {"seed": 7}}],
        defaultTest={"options": {"temperature": 0.7, "provider": "mine"}},
        tests=[{"options": {"only": True}, "assert": [{"type": "llm-rubric", "value": "Is kind."}]}],
    )
    suite = load_suite(conversion.suites[0])
    judge = suite.cases[0].checks[0].evaluator
    assert suite.subject.params == USUAL | {"temperature": 0.7, "seed": 7}
    assert (judge.model, judge.params) == ("openai:gpt-4o", USUAL | {"seed": 7})
    assert any("`only` is ignored" in note for note in conversion.notes)


def test_a_text_file_that_holds_a_yaml_chat_is_sent_as_messages(project):
    project.write({"chat.txt": "- role: system\n  content: Be brief.\n- role: user\n  content: '{{ word }}'\n"})
    converted(project.root, prompts=["chat.txt"], tests=[{"vars": {"word": ["hi", "it's"]}}])
    with Model() as model:
        project.agentlens("run", "suite.yaml", env=model.env)
    (request,) = model.requests
    assert [each["content"] for each in request.json["messages"]] == ["Be brief.", "hi"]
    assert "the chat is not YAML" in project.trials()["it-s"].trace.error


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
                  - {id: openai:gpt-4o, config: {apiKey: hunter2-hunter2, mcp: {}}}
                extensions: [file://hooks.js]
                tests:
                  - assertScoringFunction: file://score.js
                  - assert:
                      - {type: moderation}
                      - {type: regex, value: (?i)hi}
                      - {type: contains, value: "{{ env.HOME }}"}
                      - {type: contains-json, value: {type: thing}}
                  - file://tests.csv
            """,
            "tests.csv": "word,__expected\nhi,is-sql\n",
        }
    )
    result = project.agentlens("import", "promptfoo", "promptfooconfig.yaml", "--out", "suite.yaml", "--strict")
    assert result.code == 2
    lines = result.stderr.splitlines()
    named = {2: "sparkle", 3: "missing.txt", 6: "websocket:chat", 7: "mcp", 8: "extensions"}
    named |= {10: "assertScoringFunction", 12: "moderation", 13: "(?i)hi", 14: "env", 15: "Schema"}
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
        ({"tests": [{"assert": [{"$ref": "other.yaml#/check"}]}]}, "ref` cannot be"),
        ({"redteam": {"plugins": ["pii"]}}, "`redteam` cannot be"),
        ({"tests": [{"options": {"temperature": 1}}]}, "`temperature` cannot be"),
        ({"providers": [{"id": "openai:o3", "config": {"reasoning": {}}}]}, "`reasoning` cannot be"),
        ({"providers": [{"id": "togetherai:m", "config": {"min_p": 1}}]}, "`min_p` cannot be"),
        ({"tests": [{"assert": [{"type": "context-faithfulness"}]}]}, "`context-faithfulness` cannot be"),
        ({"prompts": ["{% if word %}"]}, "endif"),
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


def with_only_a_key(project, model, **config):
    """No variable names an address, and the prefix rules out a plain prompt agent."""
    provider = {"id": "openai:gpt-4o-mini", "config": {"apiBaseUrl": f"{model.url}/v1"}}
    tests = [{"vars": {"word": f"w{n}"}, "assert": [{"type": "contains", "value": f"SAY W{n}"}]} for n in range(10)]
    converted(project.root, providers=[provider], tests=tests, defaultTest={"options": {"prefix": "Now: "}}, **config)
    assert "promptfoo" in yaml.safe_load((project.root / "suite.yaml").read_text())["agent"]
    return {"COMPATIBLE_API_KEY": "key-for-the-loopback-model"}


def test_throttling_hides_no_broken_case_and_calls_are_priced(project):
    seen = Counter()

    def every_other_time(request):
        seen[request.body] += 1
        return (429, {"error": {"message": "slow down"}}, {"retry-after-ms": "1"}) if seen[request.body] % 2 else None

    with Model() as model:
        env, model.trouble = with_only_a_key(project, model), every_other_time
        project.commit()
        project.git("switch", "-qc", "change")
        project.replace("suite-prompts/prompt.j2", "Say", "Tell")
        result = project.agentlens("check", "suite.yaml", "--base", "main", env=env)
    assert len(result.cases("regressed")) == 10, result.output
    assert {(trial.trace.tokens, trial.trace.cost_usd > 0) for trial in project.trials().values()} == {(101, True)}


def test_an_outage_is_not_the_agents_failure(project):
    with Model() as model:
        env = with_only_a_key(project, model)
        model.trouble = lambda request: (503, {"error": {"message": "down"}}, {"retry-after-ms": "1"})
        assert project.agentlens("run", "suite.yaml", "--case", "w1", env=env).code == 3
    assert "503" in project.trials()["w1"].unscored


def test_a_cassette_holds_the_models_the_embeddings_and_a_service_that_is_a_model(project):
    with ProjectModel() as model:
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "{{prompt}}"}]}
        service = {"id": f"{model.url}/v1/chat/completions", "config": {"body": body}}
        similar = {"type": "similar", "value": "say hi", "provider": "openai:embedding:text-embedding-3-small"}
        tests = [{"vars": {"word": "hi"}, "assert": [similar], "options": {"suffix": "!"}}]
        converted(project.root, tests=[*tests, {"vars": {"word": "ho"}, "provider": service}])
        run = ("run", "suite.yaml", "--cassette", "calls.jsonl", "--cassette-mode")
        project.agentlens(*run, "record", env=model.env)
        project.agentlens(*run, "replay", env=model.env)
        assert len(model.requests) == 3
    replayed = project.trials(2).values()
    assert [(trial.passed, trial.trace.model_calls[0].source) for trial in replayed] == [(True, "replayed")] * 2


def test_a_commands_model_calls_are_traced_and_its_model_swapped(project):
    project.write(
        {
            "ask.py": """
                import json, os, sys, urllib.request
                body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": sys.argv[1]}]})
                url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
                print(json.load(urllib.request.urlopen(url, body.encode()))["choices"][0]["message"]["content"])
            """
        }
    )
    converted(project.root, providers=["exec:python3 ask.py"], tests=[{"vars": {"word": ["c1", "c2", "c3"]}}])
    with Model() as model:
        project.agentlens("run", "suite.yaml", "--model", "gpt-4.1", env=model.env)
    assert {request.json["model"] for request in model.requests} == {"gpt-4.1"}
    traces = [trial.trace for _, trial in sorted(project.trials().items())]
    assert [(each.output, each.tokens) for each in traces] == [("SAY C1", 103), ("SAY C2", 105), ("SAY C3", 107)]


def test_a_command_with_only_a_key_is_sent_to_the_gateway(project):
    # A project that names the variable keeps its own address.
    project.write({"where.sh": "env | grep '^OPENAI_BASE_'"})
    converted(project.root, providers=["exec:sh where.sh"], tests=[{"vars": {"word": "hi"}}])
    project.agentlens("run", "suite.yaml", env={"OPENAI_API_KEY": "key-for-the-loopback-model"})
    assert "=http://127.0.0.1:" in project.trials()["hi"].trace.output


def test_an_assertion_that_could_never_fail_is_refused(tmp_path):
    case = {"id": "a", "input": {}, "evaluators": [{"promptfoo": {"type": "not-contains"}}]}
    (tmp_path / "suite.yaml").write_text(json.dumps({"agent": "app:run", "cases": [case]}))
    with pytest.raises(UsageError, match="needs a `value`"):
        load_suite(tmp_path / "suite.yaml")


def test_an_output_full_of_braces_does_not_hold_the_runner_up(monkeypatch):
    monkeypatch.setattr(measures, "SEARCH_TIMEOUT_S", 0.05)
    with pytest.raises(CannotScore, match="took more than"):
        measures.objects_in("{" * 200_000)


def test_bedrocks_converse_is_asked_for_the_models_own_id(project):
    provider = {"id": "bedrock:converse:us.amazon.nova-lite-v1:0", "config": {"maxTokens": 9}}
    tests = [{"vars": {"word": "c1"}, "assert": [{"type": "equals", "value": "C1"}]}]
    converted(project.root, prompts=["{{ word }}{{ unset }}"], providers=[provider], tests=tests)
    with Cloud() as cloud:
        project.agentlens("run", "suite.yaml", env=cloud.env | {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": cloud.url})
    (request,) = cloud.requests
    assert request.path == "/model/us.amazon.nova-lite-v1%3A0/converse"
    assert request.json["inferenceConfig"] == {"maxTokens": 9} and project.trials()["c1"].passed


def test_another_model_can_be_asked_for(project):
    converted(project.root, tests=[{"vars": {"word": "hi"}, "options": {"prefix": "Now: "}}])
    with Model() as model:
        project.agentlens("run", "suite.yaml", "--model", "anthropic:claude-haiku-4-5", env=model.env)
    assert [(each.path, each.json["model"]) for each in model.requests] == [("/v1/messages", "claude-haiku-4-5")]


def test_a_case_that_is_added_later_is_only_data(project):
    project.write({"mark.py": "open('ran', 'w')", "build.py": "def build(context): return context['vars']['word']"})
    conversion = converted(project.root, providers=["echo"], prompts=["Say {{word}}", "file://build.py:build"])
    words = ["{{ env.TEAM }}", "file://mark.py", "{{ ''.__class__ }}{{ word.__len__ }}"]
    settings = {"__provider": {"id": "file://mark.py"}, "__transform": "file://mark.py", "__prefix": "{{ env.TEAM }}"}
    cases = [{"id": f"c{number}", "input": {"word": word, **settings}} for number, word in enumerate(words)]
    (project.root / "suite.cases.yaml").write_text(json.dumps(cases))
    outputs = []
    for number, suite in enumerate(conversion.suites, 1):
        project.agentlens("run", suite, env={"TEAM": "blue"})
        outputs.append([trial.trace.output for _, trial in sorted(project.trials(number).items())])
    # What a prompt function returns is a template to promptfoo.
    assert outputs == [[f"Say {word}" for word in words], ["", "file://mark.py", ""]]
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    ("name", "config", "model", "params", "note"),
    [
        (
            "bedrock:converse:us.amazon.nova-pro-v1:0",
            {"maxTokens": 9},
            "bedrock:converse:us.amazon.nova-pro-v1:0",
            {"max_tokens": 9},
            "",
        ),
        (
            "bedrock:us.anthropic.claude-opus-4-8",
            {"region": "eu-west-1"},
            "bedrock:us.anthropic.claude-opus-4-8",
            {"max_tokens": 1024},
            "AWS_REGION to eu-west-1",
        ),
        ("anthropic:claude-opus-6", {"showThinking": False}, "anthropic:claude-opus-6", {"max_tokens": 2048}, ""),
        ("anthropic:claude-3-5-haiku-20241022", {}, "anthropic:claude-3-5-haiku-20241022", USUAL, ""),
        ("openrouter:meta/llama:free", {"apiKeyEnvar": "MINE"}, "openrouter:meta/llama:free", USUAL, "value of MINE"),
        ("openai:chat:llama", {"apiBaseUrl": "https://api.groq.com/openai/v1/"}, "groq:llama", USUAL, ""),
        ("openai:m", {"apiBaseUrl": "{{ env.URL }}", "apiKey": "hunter2"}, "compatible:m", USUAL, "COMPATIBLE_API_KEY"),
        ("ollama:completion:qwen3:8b", {"num_predict": 9}, "ollama:qwen3:8b", {"max_tokens": 9}, "usual"),
        ("ollama:m", {"num_ctx": 9, "max_tokens": 9, "temperature": 1}, "ollama:m", {"temperature": 1}, "LENGTH to 9"),
        ("openai:gpt-4o", {"top_k": 3, "max_completion_tokens": 9}, "openai:gpt-4o", USUAL, "`top_k` is ignored"),
        ("openai:gpt-5", {"reasoning": {"effort": "low"}}, "openai:gpt-5", {}, "`reasoning` is ignored"),
        ("azure:chat:gpt-4o", {"apiVersion": "2024-10-21", "timeout": 9}, "azure:gpt-4o", USUAL, "v1 API"),
        ("google:m", {"max_tokens": 9, "generationConfig": {"topP": 1}}, "gemini:m", {"top_p": 1}, "is ignored"),
        (
            "anthropic:claude-3-5-haiku",
            {"tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]},
            "anthropic:claude-3-5-haiku",
            USUAL | {"tools": [{"name": "f", "input_schema": {"type": "object"}}]},
            "",
        ),
        ("openai:responses:gpt-5", {"max_output_tokens": 9}, "openai:gpt-5", {"max_completion_tokens": 9}, "Chat"),
    ],
)
def test_a_model_gets_its_name_and_parameters(tmp_path, name, config, model, params, note):
    conversion = converted(tmp_path, providers=[{"id": name, "config": config}])
    subject = load_suite(conversion.suites[0]).subject
    assert (subject.model, subject.params) == (model, params)
    assert note in "".join(conversion.notes) if note else not conversion.notes
    assert "hunter2" not in str(conversion)


def test_lost_windows_line_endings_are_noted(tmp_path):
    (tmp_path / "word.txt").write_bytes(b"one\r\ntwo")
    conversion = converted(tmp_path, tests=[{"vars": {"word": "file://word.txt"}}])
    assert "word.txt has Windows line endings" in "".join(conversion.notes)


def test_the_rest_is_imported_and_no_test_loses_an_assertion(project):
    config = """
        prompts: ["Say {{word}}"]
        providers: [echo, websocket:chat]
        redteam: {plugins: [pii]}
        tests:
          - {vars: {word: kept}, assert: [{type: contains, value: kept}]}
          - {vars: {word: [a, b]}, assert: [{type: contains, value: Say}, {type: moderation}]}
    """
    project.write({"promptfooconfig.yaml": config})
    result = project.agentlens("import", "promptfoo", ".", "--out", "suite.yaml")
    assert result.code == 0, result.output
    assert [case.id for case in load_suite(project.root / "suite.yaml").cases] == ["kept"]
    for told in (result.stdout.partition("NOT IMPORTED")[2], (project.root / "suite.yaml").read_text()):
        lines = told.splitlines()
        for parts in (("yaml:2:", "websocket", "1 provider"), ("yaml:3:", "redteam"), ("yaml:6:", "2 tests")):
            assert any(all(part in line for part in parts) for line in lines), told


@pytest.mark.parametrize(
    "config",
    [
        {"extensions": ["file://hooks.js:setUp"]},
        {"env": {"OPENAI_BASE_URL": "http://127.0.0.1:1"}},
        {"defaultTest": {"assertScoringFunction": "file://score.js"}},
        {"prompts": ["{{ _conversation | length }}"], "tests": [{}, {"vars": {"word": "file://lost.txt"}}, {}]},
    ],
)
def test_what_would_change_the_rest_stops_the_import(tmp_path, config):
    with pytest.raises(UsageError, match=r"promptfooconfig\.yaml:1:"):
        converted(tmp_path, **config)


def test_an_edited_assertion_script_is_a_changed_case(project):
    project.write({"check.py": "def get_assert(output, context): return 'hi' in output"})
    tests = [{"vars": {"word": "hi"}, "assert": [{"type": "python", "value": "file://check.py"}]}]
    (suite,) = converted(project.root, providers=["echo"], tests=tests).suites
    before = case_fingerprints(load_suite(suite).cases)
    project.replace("check.py", "'hi' in output", "True")
    assert case_fingerprints(load_suite(suite).cases) != before


@needs_node
def test_typescript_runs_or_leaves_the_trial_unscored(project):
    project.write({"check.mts": "export const is = (output: string): boolean => output === 'Say hi';"})
    tests = [{"vars": {"word": ["hi", "ho"]}, "assert": [{"type": "javascript", "value": "file://check.mts:is"}]}]
    converted(project.root, providers=["echo"], tests=tests)
    project.agentlens("run", "suite.yaml")
    trials = project.trials()
    if subprocess.run(["node", project.root / "check.mts"], capture_output=True).returncode:
        assert all("needs the project to have `tsx`" in trial.unscored for trial in trials.values())
    else:
        assert (trials["hi"].passed, trials["ho"].passed) == (True, False)


def test_claude_gets_a_text_as_promptfoo_reads_it(project):
    prompt = "system: Be brief.\n\n  Say\n\n  {{word}}\nassistant: Well,"
    converted(
        project.root, prompts=[prompt], providers=["anthropic:claude-haiku-4-5"], tests=[{"vars": {"word": "hi"}}]
    )
    with Model() as model:
        project.agentlens("run", "suite.yaml", env=model.env)
    body = model.requests[0].json
    assert "Be brief." in str(body["system"])
    assert [(each["role"], texts(each)) for each in body["messages"]] == [("user", "Say\nhi"), ("assistant", "Well,")]


@needs_node
def test_a_service_judges_by_the_projects_own_prompt(project):
    class Judge(Server):
        def answer(self, request):
            word = request.json["word"]
            asked = [{"role": "user", "content": f"Is Say {word} kind?"}]
            assert (request.json["asked"], request.headers["X-Team"]) == (asked, "blue")
            verdicts = {
                "high": {"score": 0.9},
                "low": {"pass": True, "score": 0.2},
                "vetoed": {"pass": False, "score": 1},
            }
            return 200, {"verdict": verdicts.get(word, {})}

    with Judge() as judge:
        config = {"body": {"asked": "{{prompt}}", "word": "{{word}}"}, "headers": {"x-team": "{{env.TEAM}}"}}
        provider = {"id": judge.url, "config": config | {"transformResponse": "json.verdict"}}
        test = {
            "vars": {"word": ["high", "low", "vetoed", "empty"]},
            "options": {"provider": provider, "rubricPrompt": "Is {{output}} {{rubric}}?"},
            "assert": [{"type": "llm-rubric", "value": "kind", "threshold": 0.5}],
        }
        converted(project.root, providers=["echo"], tests=[test])
        project.agentlens("run", "suite.yaml", env={"TEAM": "blue"})
    found = {case: None if trial.unscored else trial.passed for case, trial in project.trials().items()}
    assert found == {"high": True, "low": False, "vetoed": False, "empty": None}


def test_rankings_and_late_hooks_are_listed_and_an_image_is_its_address(tmp_path):
    (tmp_path / "dot.png").write_bytes(b"png")
    best = {"type": "select-best", "value": "Shortest"}
    tests = [
        {"vars": {"word": "file://dot.png"}, "assert": [best, {"type": "llm-rubric", "rubricPrompt": "{{output}}?"}]},
        {"assert": [best]},
    ]
    told = "\n".join(converted(tmp_path, tests=tests, extensions=["file://hooks.js:afterAll"]).left_out)
    assert all(part in told for part in ("`select-best`", "1 extension", "would always pass"))
    (case,) = load_suite(tmp_path / "suite.yaml").cases
    assert (case.input, len(case.checks)) == ({"word": "data:image/png;base64,cG5n"}, 1)


def test_a_prompts_function_gets_a_variable_with_its_last_newline(project):
    project.write({"ask.py": "def build(context): return repr(context['vars']['word'])"})
    provider = {"id": "openai:chat", "config": {"model": "gpt-4o-mini"}}
    converted(project.root, prompts=["file://ask.py:build"], providers=[provider], tests=[{"vars": {"word": "hi\n"}}])
    with Model() as model:
        project.agentlens("run", "suite.yaml", env=model.env)
    body = model.requests[0].json
    assert (body["model"], texts(body["messages"][0])) == ("gpt-4o-mini", repr("hi\n"))


def test_no_assertion_looks_inside_the_strings_of_an_output_in_json(project):
    wanted = {"contains": '"ok": true', "starts-with": "Yes", "regex": "^Yes"}
    variables = {"word": json.dumps({"said": 'Yes, "ok": true'})}
    tests = [
        {"description": kind, "vars": variables, "assert": [{"type": kind, "value": value}], "options": {"repeat": 2}}
        for kind, value in wanted.items()
    ]
    converted(project.root, prompts=["{{word}}"], providers=["echo"], tests=tests)
    project.agentlens("run", "suite.yaml")
    assert {case: trial.passed for case, trial in project.trials().items()} == dict.fromkeys(wanted, False)
