"""A suite's own metrics, and the table of the built-in ones."""

import shutil
from pathlib import Path

import pytest
from shops import CHECK, GATES, agent, start, suite

import agentlens

OWN = "metrics: {retries: {better: lower}, margin: {better: higher}}"


def reporting(retries, margin):
    return agent(f"return {{'output': text.upper(), 'metrics': {{'retries': {retries}, 'margin': {margin}}}}}")


@pytest.mark.parametrize(
    ("retries", "margin", "statuses"),
    [
        (6, -3, ["regression", "unchanged"]),
        (1, -9, ["improvement", "regression"]),
        (3, 4, ["unchanged", "improvement"]),
    ],
)
def test_own_metrics_are_compared_and_gated_like_any_other(project, retries, margin, statuses):
    start(project, {"bot.py": reporting(3, -3), "gates.yaml": GATES + "retries: {max: 5}"}, extra=OWN)
    project.write({"bot.py": reporting(retries, margin)})
    result = project.agentlens(*CHECK)
    assert [result.named("metrics", name)["status"] for name in ("retries", "margin")] == statuses
    assert (result.code, result.named("gates", "retries")["actual"]) == ("regression" in statuses, retries)
    project.write({"gates.yaml": GATES + "accept: [{metric: retries}]\nmargins: {margin: {absolute: 7}}"})
    assert project.agentlens("compare", "--candidate", "1", "--baseline", "2", "--gates", "gates.yaml").code == 0


def test_a_command_reports_them_too_and_one_that_never_arrives_is_named(project):
    script = """echo '{"output": "C0", "metrics": {"retries": 2}}'"""
    project.write({"bot.sh": script, "suite.yaml": suite(1, "{command: [sh, bot.sh]}", OWN)})
    result = project.agentlens("run", "suite.yaml")
    assert result.named("metrics", "retries")["candidate"] == 2 and "declares `margin`" in result.stdout


def test_an_output_that_only_looks_like_one_with_metrics_stays_whole(project):
    project.write({"bot.py": reporting(1, 1), "suite.yaml": suite(1)})
    project.agentlens("run", "suite.yaml")
    assert project.trials()["c0"].trace.output.keys() == {"output", "metrics"}


@pytest.mark.parametrize(
    ("metrics", "gates", "words"),
    [
        ("{steps: {better: lower}}", GATES, "suite.yaml:3: `steps` already means"),
        ("{retries: {better: less}}", GATES, "suite.yaml:3: "),
        ("{a.b: {better: lower}}", GATES, "Use letters"),
        ("{retries: {better: lower}}", "retrys: {max: 1}", "Did you mean `retries`"),
    ],
)
def test_mistakes_are_named(project, metrics, gates, words):
    start(project, {"gates.yaml": gates}, extra=f"metrics: {metrics}")
    result = project.agentlens(*CHECK)
    assert result.code == 2 and words in result.stderr


@pytest.mark.parametrize(
    "line",
    [
        "return {'output': text.upper(), 'cost_usd': float('nan'), 'tokens': float('inf')}",
        "return {'output': text.upper(), 'usage': {'cost_usd': float('inf'), 'input_tokens': float('nan')}}",
        "import agentlens; agentlens.record_usage(cost_usd=1); agentlens.record_usage(cost_usd=float('nan'))",
    ],
)
def test_an_amount_that_is_no_number_is_unknown(project, line):
    start(project, {"bot.py": agent(line)})
    result = project.agentlens(*CHECK)
    assert (result.code, result.report["spent_usd"], result.named("metrics", "pass_rate")["candidate"]) == (0, None, 1)
    assert not {"cost_usd", "tokens"} & {row["name"] for row in result.report["metrics"]}


def test_a_new_built_in_metric_is_one_row_in_one_file(project, tmp_path):
    shutil.copytree(Path(agentlens.__file__).parent, tmp_path / "copy/agentlens")
    table, last = tmp_path / "copy/agentlens/core/metrics.py", '        Metric("latency_p95_ms"'
    row = '        Metric("letters", "count", lambda trial: len(trial.trace.output), "lower", Margin(pct=10)),\n'
    table.write_text(table.read_text().replace(last, row + last))
    checks = "defaults: {evaluators: [no_error]}"
    start(project, {"gates.yaml": GATES + "letters: {max: 3}"}, extra=checks)
    project.write({"bot.py": agent("text *= 3")})
    env = {"PYTHONPATH": str(tmp_path / "copy")}
    result = project.agentlens(*CHECK, "--html", "../report.html", env=env)
    assert (result.named("metrics", "letters")["status"], result.named("gates", "letters")["status"]) == (
        "regression",
        "fail",
    )
    assert "letters ↓" in result.stdout and '"letters"' in project.agentlens("schema", "gates", env=env).stdout
