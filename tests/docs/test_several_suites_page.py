"""docs/several-suites.md."""

import json

import pytest
from docs.examples import runs
from docs.reader import AGENT, Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


@runs(
    orders="several-suites#several-suites",
    command="several-suites#several-suites/2",
    headline="several-suites#several-suites/3",
    gates="several-suites#gates",
)
def test_a_harmless_change_a_breaking_one_and_what_accepts_it(shop, orders, command, headline, gates):
    shop.commit({"suites/orders.yaml": orders})
    shop.replace(AGENT, "How can I help?", "What can I do for you?")
    assert shop.shell(command).stdout.endswith("Passed: 2 of 2 suites passed.\n")

    shop.break_refunds()
    broken = shop.shell(command)
    assert broken.code == 1 and broken.stdout.endswith(headline)

    shop.write({"gates.yaml": gates})
    assert shop.shell(command).code == 1
    orders, support = json.loads(shop.read("report.json"))["suites"]
    assert [len(each["gates"]) for each in (orders, support)] == [3, 2]
    assert "1 case broke (`refund-old-order`)" in support["summary"]
