import subprocess
import sys

import pytest

from agentlens.core.errors import UsageError
from agentlens.evaluators import registry

PLUGIN = """
from agentlens.evaluators.base import Evaluator, Outcome

class MaxWords(Evaluator, frozen=True, kw_only=True):
    limit: int

    def evaluate(self, sample):
        words = len(sample.output.split())
        return Outcome(float(words <= self.limit), words <= self.limit, f"has {words} words")
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_loaded_plugins", {})

    def install(package, entry, source=PLUGIN):
        info = tmp_path / package / f"{package}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[agentlens.evaluators]\n{entry}\n")
        (info.parent / f"{package}.py").write_text(source)
        monkeypatch.syspath_prepend(info.parent)

    return install


def test_an_installed_plugin_is_listed_and_scores(install, score):
    install("wordy", "max_words = wordy:MaxWords")
    assert {"max_words", "contains"} <= set(registry.kinds())
    assert score(registry.find("max_words")(limit=1), "two words").reason == "has 2 words"
    assert registry.find("max_wrods") is None


@pytest.mark.parametrize(
    ("package", "source", "message"),
    [("crashing", "1 / 0", "crashing.*ZeroDivisionError"), ("classless", "Thing = len", "must be a subclass")],
)
def test_a_broken_plugin_is_a_usage_error_only_when_used(install, package, source, message):
    install(package, f"thing = {package}:Thing\ncontains = {package}:Thing", source)
    assert "thing" in registry.kinds()
    assert registry.find("contains") is registry.BUILT_IN["contains"]
    with pytest.raises(UsageError, match=message):
        registry.find("thing")


def test_two_plugins_cannot_share_a_name(install):
    install("first", "max_words = first:MaxWords")
    install("second", "max_words = second:MaxWords")
    with pytest.raises(UsageError, match="first:MaxWords and second:MaxWords"):
        registry.find("max_words")


def test_no_built_in_option_hides_a_common_one():
    for kind in registry.BUILT_IN.values():
        assert not {"field", "weight", "min_score", "name"} & set(kind.__struct_fields__)
        assert kind.shorthand in (None, *kind.__struct_fields__)


def test_finding_a_built_in_imports_no_heavy_library():
    code = "import sys; from agentlens.evaluators import registry, scoring; registry.find('regex'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"jsonschema", "regex", "rapidfuzz", "importlib.metadata"} & set(loaded)
