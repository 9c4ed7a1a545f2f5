import csv
import io
from xml.etree import ElementTree

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from sdk_agents import PYTHON
from servers import Server
from shops import BREAK_C3, CHECK, agent, start
from verdicts import failing_verdict

from agentlens.report import junit, spreadsheet


def test_junit_and_csv_come_from_check(project):
    start(project)
    project.write({"bot.py": agent(BREAK_C3)})
    project.agentlens(*CHECK, "--junit", "../r.xml", "--csv", "../r.csv")
    root = ElementTree.parse(project.root.parent / "r.xml").getroot()
    failed = [test.get("name") for test in root.iter("testcase") if test.find("failure") is not None]
    assert (failed, root.get("tests"), root.get("failures")) == (["case_regressions max 0", "c3"], "14", "2")
    rows = list(csv.DictReader((project.root.parent / "r.csv").open(encoding="utf-8-sig")))
    assert (len(rows), rows[3]["status"], rows[3]["delta"]) == (12, "regressed", "-1.0")


def test_no_cell_is_a_formula_and_no_text_breaks_the_xml():
    verdict = failing_verdict(1, " =1+1;@x\t-2\x00]]>\uffff")
    for delimiter in ",;\t":
        cells = [
            cell for row in csv.reader(io.StringIO(spreadsheet.render(verdict)), delimiter=delimiter) for cell in row
        ]
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "@", "-2"))]
    assert "=1+1" in ElementTree.fromstring(junit.render(verdict)).findall(".//testcase")[-1].get("name")


def test_an_archive_loses_nothing_and_a_cut_one_stores_nothing(project, model):
    start(project, {"bot.py": PYTHON["urllib"]}, cases=3)
    project.agentlens("run", "suite.yaml", "--name", "first", env=model.env)
    project.agentlens("export", "first", "--archive", "first.gz")
    assert project.agentlens("import", "archive", "first.gz").code == 0
    assert project.trials(2) == project.trials(1)
    assert project.agentlens("report", "2").stdout == project.agentlens("report", "1").stdout
    (project.root / "cut.gz").write_bytes((project.root / "first.gz").read_bytes()[:-30])
    assert project.agentlens("import", "archive", "cut.gz").code == 2
    assert project.agentlens("report", "3").code == 2


class Collector(Server):
    def answer(self, request):
        return (200, b"") if request.headers["x-key"] == "k" and request.path == "/v1/traces" else (401, b"")


def test_traces_reach_a_collector_in_the_genai_conventions(project, model):
    start(project, {"bot.py": PYTHON["urllib"]}, cases=1)
    project.agentlens("run", "suite.yaml", env=model.env)
    with Collector() as collector:
        assert project.agentlens("export", "1", "--otlp", collector.url).code == 3
        assert (
            project.agentlens(
                "export", "1", "--otlp", collector.url, env={"OTEL_EXPORTER_OTLP_HEADERS": "x-key=k"}
            ).code
            == 0
        )
    *children, root = (
        ExportTraceServiceRequest.FromString(collector.requests[-1].body).resource_spans[0].scope_spans[0].spans
    )
    assert [span.name for span in (root, *children)] == [
        "invoke_agent shop",
        "chat gpt-4o-mini",
        "execute_tool lookup",
        "chat gpt-4o-mini",
    ]
    assert {span.parent_span_id for span in children} == {root.span_id}
    assert {each.key: each.value.int_value for each in children[0].attributes}["gen_ai.usage.input_tokens"] == 100
    assert root.events[0].name == "gen_ai.evaluation.result"
