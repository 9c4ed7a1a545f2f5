import copy

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentlens.core.records import StateReading, ToolCall
from agentlens.evaluators.base import Check
from agentlens.evaluators.matching import fits
from agentlens.evaluators.state import State
from agentlens.evaluators.tool_sequence import ExpectedCall, ToolSequence
from agentlens.worker.end_state import MemoryWatch, changes

BEFORE = {"orders": {"1": {"status": "open", "at": 1}, "2": {"status": "open", "at": 1}}, "refunds": []}
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from("ab"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner, max_size=3),
    max_leaves=6,
)


def reading(before, after):
    """As it comes from a worker."""
    sent = msgspec.json.encode({"value": after, "changes": list(changes(before, after))})
    return msgspec.json.decode(sent, type=StateReading)


def after(edit):
    scope = copy.deepcopy(BEFORE) | {"__builtins__": {}}
    exec("orders['1']['status'] = 'refunded'; refunds.append({'order': 1});" + edit, scope)
    del scope["__builtins__"]
    return reading(BEFORE, scope)


@pytest.mark.parametrize(
    ("edit", "may_change", "problem"),
    [
        ("", (), None),
        ("orders['2']['status'] = 'lost'", None, None),
        ("orders['2']['status'] = 'lost'", (), 'orders.2.status changed from "open" to "lost"'),
        ("del orders['2']", (), "orders.2 was removed"),
        ("del orders['2']", ("orders.*.at",), "orders.2 was removed"),
        ("mails = []", (), "mails was added ([])"),
        ("orders['1']['at'] = 2", (), "orders.1.at changed from 1 to 2"),
        ("orders['1']['at'] = orders['2']['at'] = 2", ("orders.*.at",), None),
        ("orders['3'] = {'at': 2, 'status': 'open'}", ("orders.*.at",), 'orders.3.status was added ("open")'),
        ("refunds[0]['fee'] = 5", (), "refunds[0].fee was added (5)"),
        ("refunds[0]['fee'] = 5", ("refunds.*.fee",), None),
        ("refunds.append({'order': 1})", None, "refunds[1] is extra"),
        ("orders['1']['status'] = 'open'", None, 'orders.1.status is "open" instead of "refunded"'),
    ],
)
def test_a_failure_shows_the_difference(score, edit, may_change, problem):
    wanted = {"orders": {"1": {"status": "refunded"}}, "refunds": [{"order": 1}]}
    scored = score(State(value=wanted, may_change=may_change), state=after(edit))
    assert scored.passed == (problem is None) and (problem or "the state holds") in scored.reason


@given(DATA, DATA)
def test_nothing_changed_only_if_the_states_are_equal(score, one, other):
    is_same = msgspec.json.encode(one, order="sorted") == msgspec.json.encode(other, order="sorted")
    assert score(State(may_change=()), state=reading(one, other)).passed == is_same


@given(DATA, st.lists(DATA, max_size=4), st.randoms())
def test_any_order_takes_each_order_and_no_further_item(extra, items, random):
    shuffled = random.sample(items, len(items))
    assert fits(shuffled, {"$any_order": items}, True)
    assert not fits([*shuffled, extra], {"$any_order": items}, True)


@pytest.mark.parametrize("negate", [False, True])
def test_an_unknown_state_decides_nothing(trial, negate):
    assert "the state is unknown" in trial([Check("state", State(value=1), negate)]).unscored
    assert (
        "changes are unknown" in trial([Check("state", State(may_change=()), negate)], state=StateReading(1)).unscored
    )


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"$matches": "^20\\d\\d-"}, ["2027-01-04"], ["04-01-2027", None, ["2027-01-04"]]),
        ({"$matches": "^1\\d$"}, [12, "12"], [112]),
        ({"$matches": "rome", "ignore_case": True}, ["To ROME"], ["Milan"]),
        ({"$about": 0.3}, [0.1 + 0.2], [0.31, "0.3"]),
        ({"$about": 59, "tolerance": 0.5}, [58.5, 59], [59.6, True]),
        ({"$about": -200, "tolerance_pct": 1}, [-202], [-203, 200]),
        ({"$any_order": [{"$matches": "a"}, "ab"]}, [["ab", "a"]], [["ab"], ["a", "a"], "ab"]),
        ({"$regex": "a"}, [{"$regex": "a"}], ["a"]),
        ({"$absent": True}, [], [None, 0]),
    ],
)
def test_a_tools_argument_may_follow_a_rule(score, rule, good, bad):
    check = ToolSequence(tools=(ExpectedCall("book", {"it": rule}),))

    def scored(arguments):
        return score(check, tool_calls=(ToolCall("book", arguments),))

    assert all(scored({"it": value}).passed for value in good)
    assert all("call 1 to book: it" in scored({"it": value}).reason for value in bad)
    assert scored({}).passed == ("$absent" in rule)


@pytest.mark.parametrize(
    "rule",
    [
        {"$matches": "("},
        {"$matches": ""},
        {"$about": "1"},
        {"$about": 1, "within": 2},
        {"$absent": False},
        {"$any_order": 1},
    ],
)
def test_a_wrong_rule_is_refused_before_any_run(rule):
    with pytest.raises(ValueError, match="is not written rightly"):
        State(value={"a": [rule]})
    with pytest.raises(ValueError, match="is not written rightly"):
        ExpectedCall("book", {"a": {"$any_order": [rule]}})


def test_only_code_that_keeps_to_memory_may_run_beside_other_trials(tmp_path):
    import json
    import socket
    import sqlite3

    (seed := tmp_path / "seed.json").write_text("{}")
    connection = sqlite3.connect(tmp_path / "shop.db")

    def stays(action, may_read_files=False):
        with (watch := MemoryWatch(may_read_files)):
            action()
        return watch.stayed_inside

    assert stays(lambda: json.loads(json.dumps(copy.deepcopy(BEFORE))))
    assert stays(lambda: json.loads(seed.read_text()), may_read_files=True)
    assert not stays(seed.read_text)
    assert not stays(lambda: seed.write_text("{}"), may_read_files=True)
    assert not stays(lambda: connection.execute("select 1"), may_read_files=True)
    assert not stays(lambda: [each.close() for each in socket.socketpair()], may_read_files=True)
    connection.close()
