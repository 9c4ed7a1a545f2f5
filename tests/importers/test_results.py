import json
import math

import pytest

from agentlens.core.errors import UsageError
from agentlens.importers.results import read_results, zipfile


def read(tmp_path, name, content, system=None):
    path = tmp_path / name
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return read_results(path, system, 0.5)


def test_any_runners_results_are_compared_and_gated(project):
    before = "case,passed,cost_usd\n" + "".join(f"c{n},true,0.01\n" for n in range(40))
    after = "".join(json.dumps({"case": f"c{n}", "score": 0.9 * (n > 15), "cost_usd": 0.01}) + "\n" for n in range(40))
    project.write({"a.csv": before, "b.jsonl": after, "gates.yaml": "regressions: {max: 0}"})
    project.agentlens("import", "results", "a.csv", "--name", "a")
    suggestion = project.agentlens("import", "results", "b.jsonl", "--name", "b").stderr.split()[2:]
    result = project.agentlens(*suggestion, "--gates", "gates.yaml")
    assert (result.code, result.named("metrics", "pass_rate")["candidate"]) == (1, 0.6)


def test_a_spreadsheets_file_reads_like_a_clean_one(tmp_path):
    clean = read(tmp_path, "a.csv", "case,passed,score,cost_usd,steps\n007,true,0.5,0.125,1200\nb,,,,\n")
    typed = 'Results;;\r\n\r\nCase;Passed;Score;Cost USD;Steps\r\n007;YES;50%;"$0,125";1,200\r\n;;;;\r\nb;n/a;;;\r\n'
    assert read(tmp_path, "b.csv", "\ufeff" + typed) == clean
    assert (clean[0].case, clean[0].trace.cost_usd, clean[1].passed) == ("007", 0.125, None)


def test_counts_and_systems(tmp_path):
    table = "system,case,trials,passes\nsmall,a,3,1\nlarge,a,3,3\n"
    assert [trial.passed for trial in read(tmp_path, "a.csv", table, "small")] == [True, False, False]
    with pytest.raises(UsageError, match="`small`, `large`"):
        read(tmp_path, "a.csv", table)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("case,score\na,87", "a.csv:2: `score` is `87`"),
        ("case,passed\na,maybe", "true or false"),
        ("case;passed;latency_ms\na;1;1,234", "thousands or a decimal"),
        ("case,passed,trial\na,1,0\na,0,0", "line 2"),
        ("case,passed,cost\na,1,3", "Did you mean `cost_usd`"),
        ("case,result\na,1", "neither `passed` nor `score`"),
        ("case,passed\n", "no results"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, content, words):
    with pytest.raises(UsageError, match=words):
        read(tmp_path, "a.csv", content)


def test_promptfoo_results(tmp_path):
    def row(city, **fields):
        common = {
            "provider": {"id": "echo"},
            "promptId": "1",
            "prompt": {"label": "p"},
            "testCase": {"description": "capital"},
        }
        return {**common, "vars": {"city": city}, "latencyMs": 6, **fields}

    part = {"pass": True, "score": 1, "reason": "ok", "assertion": {"type": "equals"}}
    rows = [row("a", success=True, score=1, response={"output": "A"}, gradingResult={"componentResults": [part]})]
    rows += [row("b", success=False, score=0, error="boom", failureReason=2)]
    good, bad = read(tmp_path, "r.json", {"results": {"results": rows}})
    assert (good.passed, good.trace.output, good.scores[0].name, bad.trace.error) == (True, "A", "equals", "boom")
    assert [trial.case for trial in read(tmp_path, "r.json", {"results": {"results": rows[::-1]}})] == [
        bad.case,
        good.case,
    ]


def test_inspect_logs(tmp_path):
    samples = [{"id": 1, "epoch": epoch, "scores": {"match": {"value": grade}}} for epoch, grade in enumerate("CPI")]
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_ZSTANDARD) as log:
        log.writestr("header.json", json.dumps({"status": "success"}))
        for sample in samples:
            log.writestr(f"samples/1_epoch_{sample['epoch']}.json", json.dumps(sample))
    trials = read_results(tmp_path / "log.eval", None, 0.5)
    assert [(trial.passed, trial.score) for trial in trials] == [(True, 1), (False, 0.5), (False, 0)]
    assert read(tmp_path, "log.json", {"eval": {}, "status": "success", "samples": samples}) == trials
    with pytest.raises(UsageError, match="did not finish"):
        read(tmp_path, "log.json", {"eval": {}, "status": "cancelled", "samples": samples})


def inspect_trials(tmp_path, samples):
    """The same from both of Inspect's formats."""
    samples = [{"id": number, "epoch": 1, **sample} for number, sample in enumerate(samples)]
    header = {"eval": {}, "status": "success", "results": {"scores": [{"metrics": {"mean": {"value": math.nan}}}]}}
    with zipfile.ZipFile(tmp_path / "log.eval", "w") as log:
        log.writestr("header.json", json.dumps(header))
        for sample in samples:
            log.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    trials = read_results(tmp_path / "log.eval", None, 0.5)
    assert read(tmp_path, "log.json", header | {"samples": samples}) == trials
    return trials


def test_a_score_that_inspect_could_not_give_is_no_pass(tmp_path):
    unscored = {"value": math.nan, "explanation": "no idea", "history": []}
    scores = [{"a": unscored}, {"a": unscored, "b": {"value": "C"}}, {"a": {"value": {"x": math.nan, "y": "I"}}}]
    scores += [{"a": {"value": "Yes"}, "b": {"value": "0.5"}}]
    trials = inspect_trials(tmp_path, [{"scores": each} for each in scores])
    assert [trial.outcome for trial in trials] == ["unscored", "unscored", "failed", "passed"]
    assert trials[0].unscored == "Inspect gave no score for `a`. no idea"


def test_an_inspect_answer_is_found_in_the_choices(tmp_path):
    parts = [{"type": "reasoning", "reasoning": "hm"}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    outputs = [{"choices": [{"message": {"role": "assistant", "content": each}}]} for each in ("plain", parts)]
    outputs += [outputs[0] | {"completion": "set by a solver"}, outputs[0] | {"completion": ""}, {"choices": []}]
    trials = inspect_trials(tmp_path, [{"output": each} for each in outputs])
    assert [trial.trace.output for trial in trials] == ["plain", "a\nb", "set by a solver", "plain", None]


def test_a_code_page_is_stated(project):
    (project.root / "a.csv").write_bytes("case;passed\r\ncafé;1\r\n".encode("cp1252"))
    refused = project.agentlens("import", "results", "a.csv", "--name", "a")
    assert refused.code == 2 and "a.csv:2: the file is not UTF-8" in refused.stderr
    assert "--encoding windows-1252" in refused.stderr
    project.agentlens("import", "results", "a.csv", "--name", "a", "--encoding", "windows-1252")
    assert list(project.trials()) == ["café"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("case;passed;tokens\na;1;15.000", "a.csv:2: `tokens` is `15.000`, which could be thousands"),
        ("case;score;latency_ms\na;1;1.250\nb;0,5;90", "a.csv:2: `latency_ms` is `1.250`, which could be thousands"),
        ("case,trials,passes\na,4,1\nb,4,2\nTotal,8,3", "a.csv:4: `Total` looks like a summary"),
    ],
)
def test_what_a_spreadsheet_adds_is_not_taken_for_a_result(tmp_path, table, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, "a.csv", table)


def test_a_point_is_a_decimal_point_where_no_comma_is(tmp_path):
    trials = read(tmp_path, "a.csv", 'case,score,latency_s,tokens\ntotal,1,1.250,"1,200"\nb,0.5,2,3')
    assert [trial.trace.latency_ms for trial in trials] == [1250, 2000]
