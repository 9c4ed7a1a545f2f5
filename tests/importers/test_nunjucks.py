import random

import pytest

from agentlens.core.nunjucks import TemplateError, render

DATA = {"text": "a" * 400, "items": [1, {"a": 2}], "nothing": None}


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ text.upper() }}", "`call` is not supported"),
        ("{{ text | attr('__class__') }}", "`attr` is not supported"),
        ("{% include 'suite.yaml' %}", "`include` is not supported"),
        ("{% macro m() %}{% endmacro %}", "`macro` is not supported"),
        ("{% set n = 0 %}{% for each in items %}{% set n = n + 1 %}{% endfor %}{{ n }}", "setting `n` both"),
        ("{% for a in text %}{% for b in text %}{% endfor %}{% endfor %}", "loops more than"),
        ("{% set a = text %}" + "{% set a = a + a %}" * 40, "makes more than"),
        ("{% set a = text %}" + "{% set a = a | replace('a', a) %}" * 3, "makes more than"),
        ("{{ 9 ** (9 ** 9) }}", "cannot be filled in"),
        ("{{ " + "(" * 5000 + " }}", "cannot be read"),
    ],
    ids=range(10),
)
def test_a_template_stays_within_its_limits(template, message):
    with pytest.raises(TemplateError, match=message):
        render(template, DATA)


def test_any_expression_gives_data_or_a_clear_error():
    chance = random.Random(14)
    values = [*DATA, "lost", "loop", "self", "1", "0", "'x'", "[]", "{}"]
    steps = [".__class__", ".length", "[0]", "['__init__']", ".cycle", " | dump", " | first", " | last", " | join"]
    steps += [" | length", " | load", *(f" {sign} {value}" for sign in ("+", "/", "<", "in", "or") for value in values)]
    filled = 0
    for _ in range(400):
        expression = chance.choice(values)
        for step in chance.choices(steps, k=chance.randrange(3)):
            expression = f"({expression}){step}"
        try:
            assert "<" not in render(f"{{% for each in [1] %}}{{{{ {expression} }}}}{{% endfor %}}", DATA), expression
            filled += 1
        except TemplateError:
            pass
    assert filled > 250
