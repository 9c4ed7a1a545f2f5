import textwrap
from pathlib import Path

import pytest

from agentlens.core.errors import UsageError
from agentlens.suite.load import load_suite
from agentlens.suite.load_gates import load_gates


class Folder:
    """Writes files into the working directory and loads them."""

    def write(self, name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def suite(self, text):
        return load_suite(self.write("suite.yaml", text))

    def case(self, fields):
        return self.suite(f"agent: a:b\ncases:\n- {{id: one, {fields}}}").cases[0]

    def cases_in(self, name, content):
        self.write(name, content)
        return self.suite(f"agent: a:b\ncases: {name}").cases

    def gates(self, text):
        return load_gates(self.write("gates.yaml", text), {})

    def refusal(self, load, *arguments):
        with pytest.raises(UsageError) as raised:
            load(*arguments)
        return str(raised.value)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Folder()
