"""No command destroys a file of the user's, or lets a secret out."""

import base64
import gzip
import json
import sqlite3
import stat
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sdk_agents import CONTEXT_TOOLS
from shops import CHECK, agent, start, suite

from agentlens.core.secrets import MASK, Secrets

DB = ".agentlens/agentlens.db"


@pytest.mark.parametrize(
    "arguments",
    [
        (*CHECK, "--csv", "cases.csv"),
        (*CHECK, "--json", "suite.yaml"),
        (*CHECK, "--markdown", "link.md"),
        (*CHECK, "--json", DB),
        (*CHECK, "--json", "new.db", "--db", "new.db"),
        (*CHECK, "--json", "calls.jsonl", "--cassette", "calls.jsonl"),
        (*CHECK, "--json", "same", "--html", "same"),
        ("run", "suite.yaml", "--model", "a", "--model", "b", "--json", "gates.yaml"),
        ("export", "1", "--archive", DB),
        ("report", "1", "--out", "bot.py"),
        ("merge", DB, "--db", "other.db", "--csv", DB),
    ],
    ids=" ".join,
)
def test_a_report_replaces_nothing_but_an_earlier_report(project, arguments):
    start(project, {"cases.csv": "id,input\na,a\n"})
    (project.root / "link.md").symlink_to("bot.py")
    project.agentlens("run", "suite.yaml")
    files = {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file() and ".git" not in path.parts}
    result = project.agentlens(*arguments)
    assert result.code == 2 and "Choose another path" in result.stderr and "Running" not in result.stderr
    assert files == {path: path.read_bytes() for path in files}


def test_every_kind_of_report_can_be_written_again(project):
    start(project, {"bot.py": agent(signature="def run(text, model=None)")})
    files = [word for kind in ("json", "markdown", "html", "junit", "csv") for word in (f"--{kind}", f"report.{kind}")]
    assert project.agentlens(*CHECK, *files, "--case", "none").code == 2
    for _ in range(2):
        assert project.agentlens(*CHECK, *files).code == 0
        assert project.agentlens("report", "1", "--out", "report.txt").code == 0
        assert project.agentlens("export", "1", "--archive", "run.gz").code == 0
        assert (
            project.agentlens("run", "suite.yaml", "--model", "a", "--model", "b", "--json", "ranking.json").code == 0
        )


@pytest.mark.parametrize("tables", [["users"], ["users", "alembic_version"]])
def test_another_programs_database_is_refused_untouched(project, tables):
    start(project)
    database = sqlite3.connect(project.root / "app.db")
    database.executescript("".join(f"CREATE TABLE {name} AS SELECT '0001' AS version_num;" for name in tables))
    database.close()
    before = (project.root / "app.db").read_bytes()
    result = project.agentlens(*CHECK, "--db", "app.db")
    assert result.code == 2 and "belongs to another program" in result.stderr
    assert (project.root / "app.db").read_bytes() == before


def everything_written(project, result):
    project.agentlens("export", "1", "--archive", "../run.gz")
    files = [path for path in project.root.parent.iterdir() if path.is_file()]
    texts = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files)
    return result.output + project.written() + b"".join(texts).decode(errors="replace")


def test_secrets_are_masked_whatever_their_name_or_encoding(project, model):
    names = ["OPENAI_API_KEY2", "SERP_API_KEYS", "DB_PWD", "X_CONNECTION_STRING", "SESSION_COOKIE", "MY_JWT"]
    env = {name: f"plain-words-for-{name.lower().replace('_', '-')}" for name in names}
    env |= {
        "SLACK_WEBHOOK_URL": "https://hooks.example/services/T000/B000/XXXXXXXXXXXX",
        "A_TOKEN": "tok/en+with spaces==",
    }
    unnamed = "Zq8vN2xL0pR7tY4wK9mB"
    code = f"""
        import os, urllib.parse as url, urllib.request, json
        def run(text):
            said = [os.environ[name] for name in {[*names, "ACME"]}]
            said += [url.urlsplit(os.environ["SLACK_WEBHOOK_URL"]).path, url.quote_plus(os.environ["A_TOKEN"])]
            said = " ".join([*said, "/search?q=1&api_key=" + "never" + "-in-any-variable"])
            body = json.dumps({{"model": "m", "messages": [{{"role": "user", "content": said}}]}}).encode()
            urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
            raise RuntimeError(said)
    """
    model.reply = lambda text, request: text
    start(project, cases=2)
    project.write({"bot.py": code, "own.env": f"ACME={unnamed}"})
    arguments = ("--markdown", "../report.md", "--cassette", "../calls.jsonl", "--env-file", "own.env", "--verbose")
    result = project.agentlens(*CHECK, *arguments, env=model.env | env)
    written = everything_written(project, result)
    assert result.code == 1 and "RuntimeError: [redacted]" in written
    leaks = ["plain-words-for", "XXXXXXXXXXXX", "tok%2Fen", unnamed[:12], "never-in-any"]
    assert [leak for leak in leaks if leak in written] == []


@given(
    st.text(
        st.characters(min_codepoint=33, max_codepoint=255),
        min_size=16,
        max_size=40,
    ),
    st.text("ab:", max_size=3),
)
def test_a_key_is_masked_as_libraries_encode_it(key, before):
    secrets = Secrets({"MY_API_KEY": key})
    key = key.strip()
    encoded = base64.b64encode((before + key).encode()).decode()
    for text in (key, quote(key), quote(key, safe=""), quote_plus(key), json.dumps(key), encoded):
        assert MASK in secrets.hide(f"failed: {text}") or len(key) < 8


@pytest.mark.parametrize(
    "value",
    [
        "claude-sonnet-4-5-20250929",
        "meta-llama/Llama-3.1-8B-Instruct",
        "https://api.example.com/v1/orders",
        "You are a helpful assistant for Acme.",
        "/srv/data/index-8f3a9c21d7e4b650/vectors",
        "support.team@example.com",
    ],
)
def test_a_plainly_harmless_value_is_left_alone(value):
    assert Secrets({"SETTING": value}).hide(value) == value


def test_requests_that_differ_only_in_a_masked_setting_are_not_shared(project, model):
    env = model.env | {"OLD": "asst_8f3a9c21d7e4b650aa", "NEW": "asst_77b1e0c4f9d2a365bb"}
    code = """
        import json, os, urllib.request
        def run(text):
            messages = [{"role": "user", "content": text}]
            body = json.dumps({"model": "m", "user": os.environ["OLD"], "messages": messages})
            reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode())
            return json.load(reply)["choices"][0]["message"]["content"]
    """
    model.reply = lambda text, request: text.upper() if request["user"] == env["OLD"] else "?"
    start(project, {"bot.py": code}, cases=2)
    project.replace("bot.py", "OLD", "NEW")
    assert project.agentlens(*CHECK, env=env).cases("regressed") == ["c0", "c1"]


def test_a_password_in_a_models_address_is_used_and_never_written(project, model):
    start(project, {"prompt.md": "{{ input }}"}, cases=2, target="{prompt: prompt.md}")
    address = ("--model", f"compatible:m@{model.url.replace('//', '//me:pw0rd@')}/v1")
    project.agentlens("run", "suite.yaml", "--set-baseline", *address)
    project.write({"prompt.md": "wrong {{ input }}"})
    result = project.agentlens(*CHECK, "--baseline", "baseline", *address, "--markdown", "../report.md")
    assert result.cases("regressed") == ["c0", "c1"] and "pw0rd" not in everything_written(project, result)
    assert {request.headers["Authorization"] for request in model.requests} == {"Basic bWU6cHcwcmQ="}


def test_a_password_in_a_failed_install_is_masked(project, model):
    model.trouble = lambda request: (404, {})
    start(project)
    index = model.url.replace("//", "//me:pw0rd@")
    result = project.agentlens(
        *CHECK, "--install", f"--no-cache --index-url {index} absent", "--markdown", "../report.md"
    )
    assert result.code == 2 and MASK in result.stderr and "pw0rd" not in everything_written(project, result)


@pytest.mark.parametrize("framework", CONTEXT_TOOLS)
def test_a_tools_context_is_no_argument(project, model, framework):
    project.write({"bot.py": CONTEXT_TOOLS[framework], "suite.yaml": suite(1, extra="tools: ['bot:lookup']")})
    project.agentlens("run", "suite.yaml", env=model.env)
    calls = project.trials()["c0"].trace.tool_calls
    assert [(call.arguments, call.result) for call in calls if not call.only_asked] == [({"order": "c0"}, "found c0")]
    assert "private words" not in project.written()


def test_the_store_and_cassettes_are_their_owners_alone(project, model):
    start(project, {"prompt.md": "{{ input }}"}, cases=1, target="{prompt: prompt.md}", extra="model: openai:m")
    project.agentlens("run", "suite.yaml", "--cassette", "calls.jsonl", env=model.env)
    files = [project.root / DB, project.root / "calls.jsonl"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [0o600] * 2
