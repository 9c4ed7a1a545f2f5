"""However a gates file is laid out, new entries load, and all else stays."""

import re
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from verdicts import gates_from

from agentlens.core.gates import Acceptance
from agentlens.suite.edit_gates import with_entries
from agentlens.suite.load_gates import load_gates

GATE = "regressions: {max: 0}"
NEW = [Acceptance(case="n", reason="it's: meant"), Acceptance(metric="steps", suite="s", reason="yes")]
LAYOUTS = [
    GATE,
    f"\ufeff# é top\n{GATE}  # beside\n\n# end\n",
    f"---\n  {GATE}\n...\n",
    f"accept:\n{GATE}\n",
    f"{GATE}\naccept:  # none yet",
    f"{GATE}\naccept: null  # none yet\n",
    f"accept: []  # none yet\n{GATE}\n",
    f"{GATE}\naccept: [{{case: a}}, {{case: b}}]  # two\n",
    f"accept: [\n  {{case: a}},  # first\n  # between\n  {{case: b}},\n]\n{GATE}\n",
    f"accept: {{case: a}}  # one\n{GATE}\n",
    f"accept:\n  # one\n  case: a\n  reason: why\n# next\n{GATE}\n",
    f"accept:\n- case: a\n  reason: >\n    long\n    - text\n# between\n-\n  case: b\n\n# next\n{GATE}\n",
    f"{GATE}\naccept:\n    # first\n    - {{case: a}}\n    - {{case: b}}",
    f"{{{GATE}}}  # flow\n",
    f"{{{GATE}, accept: {{case: a}}}}\n",
    '{\n\t"regressions": {"max": 0}\n}\n',
    '{"regressions": {"max": 0}, "accept": [{"case": "a"}, {"case": "b"}]}',
]


@pytest.mark.parametrize("text", LAYOUTS)
def test_any_layout_keeps_its_gates_and_comments(text, tmp_path):
    path = tmp_path / ("gates.json" if '"max"' in text else "gates.yaml")
    path.write_text(text)
    before = load_gates(path, {})
    for kept in product((True, False), repeat=len(before.accept)):
        path.write_text(edited := with_entries(text, kept, NEW, path.suffix == ".json"))
        after = load_gates(path, {})
        assert after.accept == (*(entry for entry, stays in zip(before.accept, kept, strict=True) if stays), *NEW)
        assert [gate.rule for gate in after.gates] == [gate.rule for gate in before.gates]
        assert re.findall("#.*", edited) == re.findall("#.*", text)


@given(st.text(min_size=1).filter(str.strip) | st.sampled_from(["1", "1e3", "null", "No", "a: b", "a #b", "é, {x}"]))
def test_any_text_stays_text(text):
    entry = Acceptance(case="c", reason=text)
    assert gates_from(with_entries(GATE, [], [entry], is_json=False)).accept == (entry,)
