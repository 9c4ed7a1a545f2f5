"""Files as Windows and spreadsheets save them."""

import sys

import pytest

from agentlens.suite.env_files import read_env_file
from agentlens.suite.fingerprint import case_fingerprints
from agentlens.suite.prompts import load_prompt

CASES = {
    "a.yaml": "id: a\ninput: |-\n  café\n  5 €\n",
    "a.json": '{"id": "a",\n"input": "café\\n5 €"}\n',
    "a.jsonl": '{"id": "a", "input": "café\\n5 €"}\n',
    "a.csv": 'id;input\na;"café\n5 €"\n',
    "a.txt": 'id\tinput\na\t"café\n5 €"\n',
}


def windows(text, codec="utf-16-le", mark="\ufeff"):
    return (mark + text).replace("\n", "\r\n").encode(codec)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", CASES)
def test_a_byte_order_mark_decides(folder, name, codec):
    plain = folder.cases_in("plain.yaml", CASES["a.yaml"])
    folder.write(name, windows(CASES[name], codec))
    cases = folder.suite(f"agent: a:b\ncases: {{file: {name}, encoding: windows-1251}}").cases
    assert cases[0].input == "café\n5 €"
    assert case_fingerprints(cases) == case_fingerprints(plain)


@pytest.mark.parametrize(("codec", "stated"), [("cp1252", "windows-1252"), ("utf-16-le", "utf-16le")])
@pytest.mark.parametrize("name", CASES)
def test_without_a_mark_the_message_says_how_to_state_the_encoding(folder, name, codec, stated):
    entry = f"{{file: {name}, encoding: {stated}}}"
    message = folder.refusal(folder.cases_in, name, windows(CASES[name], codec, mark=""))
    assert message.startswith(f"{name}:") and "save it as UTF-8" in message and entry in message
    cases = folder.suite(f"agent: a:b\ncases: [{{id: b, input: x}}, {entry}]").cases
    assert [case.input for case in cases] == ["x", "café\n5 €"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id,input\ra,b\rc,caf\xe9", "a.csv:3: the file is not UTF-8 (byte 0xE9)"),
        ("id,input\na,b".encode("utf-16-be"), "a.csv:1: the file has zero bytes"),
        ("id,input\na,b".encode("utf-32"), "a.csv:1: the file has zero bytes"),
        (b"id,input\n" + windows("a,b\nc,d\n", mark=""), "a.csv:3: the file has zero bytes"),
        (windows("id,input\na,b")[:-1], "a.csv:2: the file is not UTF-16-LE"),
    ],
)
def test_bytes_that_do_not_fit_are_refused_at_their_line(folder, content, message):
    assert folder.refusal(folder.cases_in, "a.csv", content).startswith(message)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{file: a.csv, encoding: windows1252}", "Did you mean `windows-1252`"),
        ("{file: a.csv, encodng: gbk}", "Did you mean `encoding`"),
        ("{id: a, input: b, file: a.csv}", "Did you mean `files`"),
        ("\n- id:\xa0a\n  input: b", "suite.yaml:3: invalid YAML"),
    ],
)
def test_a_mistyped_entry(folder, entry, message):
    assert message in folder.refusal(folder.suite, f"agent: a:b\ncases: {entry}")


def test_suites_gates_and_env_files_from_powershell(folder):
    assert folder.suite(windows("name: é\nagent: a:b\ncases: [{id: a, input: b}]\n")).name == "é"
    assert folder.gates(windows("pass_rate: {min: 0.9}\n")).gates[0].rule.min == 0.9
    assert read_env_file(folder.write("keys.env", windows("A=é\n\ufeffB=2\n"))) == {"A": "é", "B": "2"}


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", '"id","input"\n{},x\n'), ("a.jsonl", '{{"id": {}, "input": 1}}\n')]
)
def test_joined_files_repeat_their_mark(folder, name, text):
    content = b"".join(windows(text.format(number), "utf-8") for number in (1, 2))
    assert [case.id for case in folder.cases_in(name, content)] == ["1", "2"]


def test_a_spreadsheets_numbers(folder):
    cases = folder.cases_in("a.csv", "id;input;min_score\na;x;0,75\nb;x;1E+00\n")
    assert [case.min_score for case in cases] == [0.75, 1]


def test_prompts_and_their_includes(folder):
    prompt = folder.write("prompt.md", windows("```\n{% include 'part.md' %}"))
    folder.write("part.md", windows("é\n{{ input }}"))
    assert load_prompt(prompt.resolve()).render("x") == [{"role": "user", "content": "```\né\nx"}]
    folder.write("part.md", b"\ncaf\xe9")
    assert folder.refusal(load_prompt, prompt).startswith("part.md:2: the file is not UTF-8")


def test_a_judges_prompt_is_refused_before_any_trial(folder):
    folder.write("judge.md", b"caf\xe9")
    message = folder.refusal(folder.case, "input: a, evaluators: {judge: {prompt: judge.md}}")
    assert "judge.md:1: the file is not UTF-8" in message


def test_outputs_and_reports_that_powershell_wrote(project):
    agent = "{outputs: {command: [sh, -c, 'cp a.in a.txt; cp b.in b.txt'], path: '{id}.txt'}}"
    project.commit({"suite.yaml": f"agent: {agent}\ncases: [{{id: a, input: x, expected: é}}, {{id: b, input: x}}]"})
    (project.root / "a.in").write_bytes(windows("é\n"))
    (project.root / "b.in").write_bytes(b"caf\xe9")
    result = project.agentlens("run", "suite.yaml", "--json", "report.json")
    assert result.code == 0, result.output
    trials, report = project.trials(), project.root / "report.json"
    assert trials["a"].passed and trials["b"].trace.error.startswith("b.txt:1: the file is not UTF-8")
    report.write_bytes(windows(report.read_text()))
    assert "50.0%" in project.agentlens("report", "report.json").stdout


@pytest.mark.skipif(sys.platform != "linux", reason="macOS always passes on UTF-8, and longer values")
def test_variables_that_no_process_could_be_given(project):
    project.write({"suite.yaml": "agent: a:b\ncases: [{id: a, input: x}]"})
    (project.root / "keys.env").write_bytes(f"A=café\n\nB={'x' * 2**17}".encode())
    result = project.agentlens("run", "suite.yaml", "--env-file", "keys.env", env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert "keys.env:1: the locale's encoding (ascii)" in result.stderr and "keys.env:3: Linux" in result.stderr
