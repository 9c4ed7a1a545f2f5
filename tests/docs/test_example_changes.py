"""Each example blocks a pull request that breaks the agent, and passes a harmless one."""

import json
from textwrap import indent

from docs.examples import runs
from docs.reader import Shop
from model_server import Model
from shops import CHECK, GATES

DESK = """

def run(text):
    LOG.append(text)
    if text.startswith("Cancel"):
        ORDERS["1234"] = "cancelled"
    return "Done."
"""
LIBRARY = """
PAGES = {"returns.md": "Returns take 30 days.", "shipping.md": "Shipping is free.", "tax.md": "Prices include tax."}

def search(question, k=2):
    ranked = sorted(PAGES, key=lambda name: name[:-3] not in question)
    return [{"source": name, "text": PAGES[name]} for name in ranked[:k]]

def answer(question):
    return search(question)[0]["text"]
"""
BOOKING = """
def book(date, price, seats, **more):
    return "booked"

def run(text):
    return book(date="2027-03-14", price=59.2, seats=["12A", "12B"])
"""


def check_after(project, file, *edit, env=None):
    project.git("checkout", "--", ".")
    project.replace(file, *edit)
    return project.agentlens(*CHECK, env=env)


@runs(suite="state#end-states", hooks="state#end-states/2", reasons="state#the-check")
def test_end_states(project, suite, hooks, reasons):
    project.commit({"suite.yaml": suite, "desk.py": hooks + DESK, "gates.yaml": GATES})
    assert check_after(project, "desk.py", '"Done."', '"All done."').code == 0
    for wrong, reason in zip(
        ("pass", 'ORDERS["1234"] = ORDERS["5678"] = "cancelled"'), reasons.splitlines(), strict=True
    ):
        result = check_after(project, "desk.py", 'ORDERS["1234"] = "cancelled"', wrong)
        assert (result.code, result.cases("regressed")) == (1, ["cancel"]) and reason in result.stdout


@runs(suite="retrieval#retrieval")
def test_retrieval(project, suite):
    def judge(text, request):
        context, output = (text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0] for tag in ("context", "output"))
        return json.dumps({"reason": f"looked for {output.strip()}", "pass": output.strip() in context})

    project.commit({"suite.yaml": suite, "library.py": LIBRARY, "gates.yaml": GATES})
    with Model(judge) as model:
        assert check_after(project, "library.py", "k=2", "k=1", env=model.env).code == 0
        for edit, reason in (
            (("not in question", "in question"), 'missing "returns.md"; got "shipping.md", "tax.md"'),
            (('[0]["text"]', '[0]["text"].replace("30", "60")'), "looked for Returns take 60 days."),
        ):
            result = check_after(project, "library.py", *edit, env=model.env)
            assert (result.code, result.cases("regressed")) == (1, ["returns"]) and reason in result.stdout


@runs(check="evaluators#rules-for-values")
def test_rules_for_values(project, check):
    suite = "agent: trip:run\ntools: [trip:book]\ncases:\n- id: book\n  input: Book it.\n  evaluators:\n"
    suite += indent(check, "  ")
    project.commit({"suite.yaml": suite, "trip.py": BOOKING, "gates.yaml": GATES})
    assert (
        check_after(
            project, "trip.py", '14", price=59.2, seats=["12A", "12B"]', '15", price=59, seats=["12B", "12A"]'
        ).code
        == 0
    )
    result = check_after(project, "trip.py", "59.2", "95")
    assert result.code == 1 and "price is 95, which is not 59 ± 0.5" in result.stdout


@runs(script="from-promptfoo#from-promptfoo")
def test_an_imported_promptfoo_project(tmp_path, script):
    shop = Shop(tmp_path / "shop")
    shop.write({"gates.yaml": GATES})
    with Model() as model:
        assert shop.shell(script, **model.env).code == 0
        shop.commit()
        (prompt,) = shop.root.glob("evals/suite-prompts/*")
        check, written = ("check", "evals/suite.yaml", *CHECK[2:]), prompt.read_text()
        prompt.write_text(f"Please: {written}")
        assert shop.agentlens(*check, env=model.env).code == 0
        prompt.write_text("Say nothing. {{ word | length }}")
        result = shop.agentlens(*check, env=model.env)
    assert (result.code, result.cases("regressed")) == (1, ["loud"])
