"""Choosing an interpreter, and building one environment per side."""

import sys

import pytest
from repos import clean_env

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.sides.environment import choose_python, open_environment

VERSIONED_BY_GIT = """
    [build-system]
    requires = ["setuptools", "setuptools-scm"]
    build-backend = "setuptools.build_meta"
    [project]
    name = "shop"
    dynamic = ["version"]
    [tool.setuptools_scm]
    version_file = "src/shop/_version.py"
"""


def dependency(folder, version):
    return {
        f"{folder}/pyproject.toml": f"""
            [build-system]
            requires = ["uv_build"]
            build-backend = "uv_build"
            [project]
            name = "dep"
            version = "{version}"
        """,
        f"{folder}/src/dep/__init__.py": f"VERSION = '{version}'",
    }


def test_interpreter_order(tmp_path):
    active, own = (tmp_path / name / "bin/python" for name in ("active", ".venv"))
    cwd = tmp_path / "apps"
    assert str(choose_python(None, cwd, tmp_path, {})) == sys.executable
    for python in (active, own):
        python.parent.mkdir(parents=True)
        python.symlink_to(sys.executable)
    env = {"VIRTUAL_ENV": str(tmp_path / "active"), "PATH": str(own.parent)}
    assert choose_python(None, cwd, tmp_path, {}) == own
    assert choose_python(None, cwd, tmp_path, {"CONDA_PREFIX": env["VIRTUAL_ENV"], "CONDA_DEFAULT_ENV": "base"}) == own
    assert choose_python(None, cwd, tmp_path, env) == active
    for named in (".venv/bin/python", ".venv", "python"):
        assert choose_python(named, tmp_path, tmp_path, env) == own


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"python": "./nowhere"}, "no interpreter"),
        ({"python": "false"}, "not a working Python"),
        ({"install": "'"}, "cannot be read"),
        ({"install": " "}, "is empty"),
    ],
)
def test_bad_options(project, sides, options, message):
    project.commit()
    with pytest.raises(UsageError, match=message), sides.open(base=False, **options):
        pass


def test_working_directory_that_the_base_lacks(project, sides):
    project.commit()
    project.write({"new/agent.py": "VERSION = 'candidate'"})
    assert sides.versions("agent", cwd="new") == ["no agent", "candidate"]


def test_each_side_installs_its_own_dependencies(project, sides, tmp_path, temporary):
    project.write(dependency(tmp_path / "one", 1) | dependency(tmp_path / "two", 2))
    project.commit({"requirements.txt": str(tmp_path / "one")})
    project.write({"requirements.txt": str(tmp_path / "two")})
    assert sides.versions("dep", install=f"-r {project.root}/requirements.txt") == ["1", "2"]
    assert not list(temporary.iterdir())


def test_install_builds_a_snapshot_of_the_candidate(project, sides):
    project.write({".gitignore": "data\n_version.py", "data": "carried", "src/shop/old.py": ""})
    project.commit({"pyproject.toml": VERSIONED_BY_GIT, "src/shop/__init__.py": ""})
    project.git("tag", "v1.2")
    project.write({"src/shop/new.py": ""})
    (project.root / "src/shop/old.py").unlink()
    before = project.git("status", "--porcelain", "--ignored")
    code = """
import pkgutil, shop._version
result = [shop._version.version[:7], [m.name for m in pkgutil.iter_modules(shop.__path__)], open("data").read()]
"""
    assert sides.results(code, install=".", carry=["data"]) == [
        ["1.2", ["_version", "old"], "carried"],
        ["1.3.dev", ["_version", "new"], "carried"],
    ]
    assert project.git("status", "--porcelain", "--ignored") == before


@pytest.mark.parametrize(("base", "error"), [(True, NoVerdict), (False, UsageError)])
def test_failed_install_shows_the_installers_output(project, sides, temporary, base, error):
    project.commit()
    with pytest.raises(error, match=r"(?s)failed on the.*not found"), sides.open(base=base, install="-r missing.txt"):
        pass
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("install", [None, "."])
def test_outside_a_repository(project, sides, tmp_path, install):
    folder = tmp_path / "loose"
    project.write(dependency(folder, 1))
    with open_environment(
        None,
        tree=None,
        is_base=False,
        cwd=folder,
        suite_folder=folder,
        python=None,
        install=install,
        carry=[],
        env=clean_env(),
    ) as side:
        assert sides.run(side, "from dep import VERSION as result") == ["1", []]
