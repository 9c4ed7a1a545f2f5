"""JUnit XML: a test for each gate, and one for each case."""

from xml.etree import ElementTree

from agentlens.report import view
from agentlens.report.escaping import printable
from agentlens.verdict.model import AnyVerdict, CombinedVerdict, Verdict, suites_of


def render(verdict: AnyVerdict) -> str:
    """A case fails if it broke or, with one side only, if it failed. A verdict that was not reached is an error."""
    root = ElementTree.Element("testsuites", name="AgentLens")
    if isinstance(verdict, CombinedVerdict):
        whole = element(root, "testsuite", name="all suites")
        test(
            whole,
            "verdict",
            {0: None, 1: "failure"}.get(verdict.exit_code, "error"),
            verdict.summary,
            verdict.error or "",
        )
    for each in suites_of(verdict):
        _add_suite(root, each)
    return document(root)


def document(root: ElementTree.Element) -> str:
    for suite in (*root, root):
        counts = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        suite.attrib |= {name: str(sum(1 for _ in suite.iter(tag))) for name, tag in counts.items()}
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _add_suite(root: ElementTree.Element, verdict: Verdict) -> None:
    gates, cases = (element(root, "testsuite", name=f"{verdict.suite} {part}".strip()) for part in ("gates", "cases"))
    if verdict.error:
        test(gates, "verdict", "error", verdict.summary, verdict.error)
    for gate in verdict.gates:
        test(gates, f"{gate.name} {gate.rule}", {"fail": "failure", "skip": "skipped"}.get(gate.status), gate.reason)
    broken = {case.id for case in view.broken_cases(verdict)}
    unprotected = set(verdict.unprotected_cases)
    for case in verdict.cases:
        outcome = "skipped" if case.excused or case.candidate is None or case.id in unprotected else None
        if case.id in broken and not case.excused:
            outcome = "error" if case.candidate is None or case.is_doubtful else "failure"
        details = [*view.problems(case.why), *view.output_diff(case.why), case.why.reproduce or ""] if case.why else []
        made = test(cases, case.id, outcome, f"{view.case_status(case)}, {view.case_record(case)}", "\n".join(details))
        if case.file:
            made.attrib |= {"file": _legal(case.file), "line": str(case.line)}


def _legal(text: str) -> str:
    return printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


def element(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: _legal(value) for name, value in attributes.items()})


def test(
    suite: ElementTree.Element, name: str, outcome: str | None, message: str, text: str = ""
) -> ElementTree.Element:
    made = element(suite, "testcase", classname=suite.attrib["name"], name=name)
    if outcome:
        element(made, outcome, message=message).text = _legal(text)
    return made
