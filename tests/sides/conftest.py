import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from repos import Project, clean_env
from uv import find_uv_bin

from agentlens.sides.environment import open_environment
from agentlens.sides.repository import Repository
from agentlens.sides.worktree import worktree
from agentlens.worker import imports

AGENT_PYTHON = os.environ.get("TEST_AGENT_PYTHON", sys.executable)
# Stands in for the worker: installs the guard, runs some code and reports its `result`.
DRIVER = """
import importlib.util, json, sys
guard_file, settings, code = sys.argv[1:]
del sys.path[0]
spec = importlib.util.spec_from_file_location("guard", guard_file)
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
guard = module.ImportGuard(json.loads(settings))
guard.install()
guard.strays()
scope = {}
try:
    exec(code, scope)
except ImportError as error:
    scope["result"] = "no " + error.name
print(json.dumps([scope["result"], guard.strays()]))
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The folder in which temporary trees appear."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def repository(project):
    return Repository.find(project.root)


@pytest.fixture
def clone(project, tmp_path):
    def make(*options):
        project.git("clone", "-q", *options, project.root.as_uri(), tmp_path / "clone")
        return Project(tmp_path / "clone")

    return make


def uv(*args, cwd=None):
    done = subprocess.run([find_uv_bin(), *map(str, args)], cwd=cwd, env=clean_env(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="session")
def backends(tmp_path_factory):
    """Build backends, installed once, since an isolated environment for each build would dominate these tests."""
    folder = tmp_path_factory.mktemp("backends")
    uv("pip", "install", "--python", AGENT_PYTHON, "--target", folder, "setuptools", "hatchling", "editables")
    return folder


class Sides:
    """A project with a virtual environment inside its checkout, and both sides of it."""

    def __init__(self, project, request):
        self.project = project
        self.request = request
        self.venv = project.root / ".venv"
        uv("venv", "--python", AGENT_PYTHON, self.venv)
        self.site = next(self.venv.glob("lib/*/site-packages"))

    def uv(self, *args):
        backends = self.site / "backends.pth"
        backends.write_text(str(self.request.getfixturevalue("backends")))
        uv(*args, "--no-build-isolation", "--python", self.venv / "bin/python", cwd=self.project.root)
        backends.unlink()

    def install(self, *args):
        self.uv("pip", "install", *args)

    @contextmanager
    def open(self, *, base, cwd=".", suite=".", env=None, python=None, install=None, carry=()):
        repository = Repository.find(self.project.root)
        carry = [self.project.root / path for path in carry]
        with ExitStack() as stack:
            tree = stack.enter_context(worktree(repository, repository.head(), carry)) if base else None
            yield stack.enter_context(
                open_environment(
                    repository,
                    tree=tree,
                    is_base=tree is not None,
                    cwd=self.project.root / cwd,
                    suite_folder=(tree or self.project.root) / suite,
                    python=python,
                    install=install,
                    carry=carry,
                    env=clean_env(**(env or {})),
                )
            )

    @staticmethod
    def run(side, code):
        command = [side.python, "-c", DRIVER, Path(imports.__file__), json.dumps(side.imports), code]
        env = clean_env(PYTHONDONTWRITEBYTECODE="", **side.env)
        done = subprocess.run(command, cwd=side.cwd, env=env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    def results(self, code, **options):
        """The code's `result` on the base (HEAD) and on the candidate, neither of which may have strays."""
        results = []
        for base in (True, False):
            with self.open(base=base, **options) as side:
                result, strays = self.run(side, code)
            assert strays == []
            results.append(result)
        return results

    def versions(self, module, **options):
        """A module's VERSION on each side, which a subprocess must agree with."""
        code = f"from {module} import VERSION as result"
        in_subprocess = f"subprocess.check_output(['python', '-c', {code + '; print(result)'!r}], cwd='/', text=True)"
        return self.results(f"{code}\nimport subprocess\nassert {in_subprocess}.strip() == result", **options)


@pytest.fixture
def sides(project, request):
    return Sides(project, request)
