"""docs/blame.md."""

import json

from docs.examples import runs
from docs.reader import Shop


@runs(script="blame#blame", printed="blame#blame/2")
def test_the_demo_s_faulty_comparison_is_named_and_nothing_is_touched(tmp_path, script, printed):
    reader, (demo, *rest) = Shop(tmp_path / "reader"), script.splitlines()
    assert reader.shell(demo).code == 0

    def files():
        return {path: path.read_bytes() for path in (reader.root / "shop").rglob("*") if path.is_file()}

    before = files()
    result = reader.shell("\n".join(rest))
    assert (result.code, result.stdout) == (0, printed)
    after = files()
    found = json.loads(after.pop(reader.root / "shop/blame.json"))
    assert [(each["file"], each["line"]) for each in found["culprits"]] == [
        ("suites/support/tools.py", at) for at in (26, 35)
    ]
    assert found["is_complete"] and after == before
