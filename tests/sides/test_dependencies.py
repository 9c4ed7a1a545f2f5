"""Each side installs from its own lock file, on its own Python, from the project's own index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packages import Index
from repos import clean_env
from shops import CHECK, agent, start
from uv import find_uv_bin

from agentlens.sides.job_tokens import for_installers, without_job_powers
from agentlens.sides.lock_files import declaration, pinned_versions
from agentlens.sides.pip_settings import as_uv_variables
from agentlens.sides.pythons import requested_pythons

TOKEN = "glcbt-64_aB3dE5fG7hJ9kL1mN2pQ"
# Version 2 is the broken one. Version 3, which an install that ignores the lock would take, hides that.
USES_DEP = agent("if text == 'c1' and dep.VERSION == '2': return 'wrong'", top="import dep")
PROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.9"\n'


@pytest.fixture
def index():
    with Index(dep="123", optional="123") as server:
        yield server


@pytest.fixture
def env(tmp_path):
    """No settings or caches of this machine's own."""
    own = {f"{tool}_CACHE_DIR": str(tmp_path / tool) for tool in ("UV", "POETRY", "PDM", "PIPENV")}
    return own | {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": "", "UV_PYTHON_DOWNLOADS": "never"}


@pytest.fixture
def run(project, env):
    def run(program, *arguments, **more):
        command = [find_uv_bin() if program == "uv" else program, *arguments]
        done = subprocess.run(command, cwd=project.root, env=clean_env(**env | more), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def uv_project(index, body='dependencies = ["dep"]'):
    return f'{PROJECT}{body}\n[[tool.uv.index]]\nurl = "{index.simple}"\ndefault = true\n'


def lock_with_uv(run, version):
    run("uv", "lock", "-P", f"dep=={version}", "-P", f"optional=={version}")


def test_a_bump_in_uv_lock_is_blocked(project, index, run, env):
    project.write({"pyproject.toml": uv_project(index)})
    lock_with_uv(run, 1)
    start(project, {"bot.py": USES_DEP}, cases=3)
    lock_with_uv(run, 2)
    assert project.agentlens("init", "--action", "acme/agentlens@v1").code == 0
    assert 'install: "auto"' in (project.root / ".github/workflows/agentlens.yml").read_text()
    before = project.git("status", "--porcelain", "--ignored")
    result = project.agentlens(*CHECK, "--install", "auto", "--db", project.root.parent / "store.db", env=env)
    assert (result.code, result.cases("regressed")) == (1, ["c1"])
    assert project.git("status", "--porcelain", "--ignored").replace("\n!! .agentlens/", "") == before


@pytest.mark.parametrize(
    ("install", "module"),
    [
        ("-r pyproject.toml", "dep"),
        ("-r pyproject.toml --extra more", "optional"),
        ("--requirement=pyproject.toml --group tools", "optional"),
        ("-e .[more]", "optional"),
        ("-rpyproject.toml optional", "dep"),
    ],
)
def test_arguments_that_name_the_project_keep_to_its_lock(project, sides, index, run, env, install, module):
    parts = (
        'dependencies = ["dep"]\noptional-dependencies.more = ["optional"]\n[dependency-groups]\ntools = ["optional"]'
    )
    project.write({"pyproject.toml": uv_project(index, parts)})
    lock_with_uv(run, 1)
    project.commit()
    lock_with_uv(run, 2)
    assert sides.versions(module, install=install, env=env) == ["1", "2"]


def test_a_member_of_a_workspace_and_a_change_that_the_lock_lacks(project, sides, index, run, env):
    member = PROJECT.replace("shop", "Member_A") + 'dependencies = ["dep"]'
    project.write({"pyproject.toml": uv_project(index, '[tool.uv.workspace]\nmembers = ["a"]')})
    project.write({"a/pyproject.toml": member, "a/deep/file": ""})
    lock_with_uv(run, 1)
    project.commit()
    project.replace("a/pyproject.toml", '"dep"', '"dep==2"')
    assert sides.versions("dep", install="auto", cwd="a/deep", env=env) == ["1", "2"]


def test_a_project_beside_the_suite(project, sides, index, env):
    project.commit({"bot/requirements.txt": f"-i {index.simple}\ndep==1"})
    project.replace("bot/requirements.txt", "==1", "==2")
    assert sides.versions("dep", install="auto", suite="bot/suites", env=env) == ["1", "2"]


@pytest.mark.parametrize(
    ("installed", "wanted", "code", "said"),
    [("1", "2", 3, "on the earlier one"), ("2", "2", 3, "on that too"), ("3", "3", 0, "Passed")],
)
def test_a_bump_in_an_environment_that_both_sides_share(project, sides, index, run, installed, wanted, code, said):
    start(project, {"bot.py": USES_DEP, "requirements.txt": "dep==1"}, cases=4)
    project.write({"requirements.txt": f"dep=={wanted}"})
    run("uv", "pip", "install", "--default-index", index.simple, f"dep=={installed}")
    result = project.agentlens(*CHECK)
    assert result.code == code and said in " ".join(result.output.split())


def test_a_change_from_pip_to_uv(project, sides, index, run, env):
    project.commit({"requirements.txt": f"-i {index.simple}\ndep==1"})
    (project.root / "requirements.txt").unlink()
    project.write({"pyproject.toml": uv_project(index)})
    lock_with_uv(run, 2)
    assert sides.versions("dep", install="auto", env=env) == ["1", "2"]


def test_a_standard_lock_file(project, sides, index, run, env):
    for version in "12":
        project.commit({"requirements.in": f"dep=={version}"})
        run("uv", "pip", "compile", "requirements.in", "--default-index", index.simple, "-o", "pylock.toml")
    assert pinned_versions(project.root / "pylock.toml") == {"dep": {"2"}}
    assert sides.versions("dep", install="auto", env=env) == ["1", "2"]


MANAGERS = {
    "poetry": (
        "pyproject.toml",
        """
        [build-system]
        requires = ["poetry-core"]
        build-backend = "poetry.core.masonry.api"
        [tool.poetry]
        name = "shop"
        version = "1"
        dependencies = { python = "^3.9", dep = "WANTED" }
        source = [{ name = "private", url = "INDEX" }]
        """,
    ),
    "pdm": ("pyproject.toml", PROJECT + 'dependencies = ["depWANTED"]\n[[tool.pdm.source]]\nname="pypi"\nurl="INDEX"'),
    "pipenv": ("Pipfile", '[[source]]\nname = "pypi"\nurl = "INDEX"\nverify_ssl = false\n[packages]\ndep = "WANTED"'),
}


@pytest.mark.parametrize("manager", MANAGERS)
def test_other_package_managers(project, sides, index, run, env, manager):
    if not shutil.which(manager):
        pytest.skip(f"{manager} is not installed")
    file, text = MANAGERS[manager]
    project.write({file: text.replace("INDEX", index.simple).replace("WANTED", ">=1")})
    every, env = dict(index.wheels), env | {"PDM_CHECK_UPDATE": "false"}
    for version in "12":
        project.commit()
        index.wheels = {name: content for name, content in every.items() if f"-{version}-" in name}
        for lock in project.root.glob("*.lock"):
            lock.unlink()
        run(manager, "lock", VIRTUAL_ENV=str(sides.venv), **env)
        shutil.rmtree(env[f"{manager.upper()}_CACHE_DIR"], ignore_errors=True)
    index.wheels = every
    assert pinned_versions(declaration(project.root, project.root)) == {"dep": {"2"}}
    env |= {"CONDA_DEFAULT_ENV": "base", "POETRY_VIRTUALENVS_IN_PROJECT": "true"}
    if manager == "poetry":  # As on GitHub's runners, which lack it.
        env |= {"PATH": os.defpath}
        del env["UV_CACHE_DIR"]
    assert sides.versions("dep", install="auto", env=env) == ["1", "2"]
    assert not list(sides.site.glob("dep*"))


@pytest.mark.parametrize(
    ("files", "requests"),
    [
        ({".python-version": "# pinned\n3.12.4\n3.11", "app/pyproject.toml": PROJECT}, ["3.12.4"]),
        ({"app/.python-version": "pypy@3.10", ".python-version": "3.12"}, ["pypy@3.10"]),
        ({".python-version": "shop-env", "app/pyproject.toml": PROJECT}, [">=3.9"]),
        ({"../.python-version": "3.12"}, []),
        *(
            ({"app/pyproject.toml": f"tool.poetry.dependencies.python = '{written}'"}, requests)
            for written, requests in {
                "^3.10": [">=3.10,<4"],
                "~3.10.2": [">=3.10.2,==3.10.*"],
                "3.10": ["==3.10.*"],
                ">= 3.9 < 3.13 || 3.14.*": [">=3.9,<3.13", "==3.14.*"],
                "*": [],
            }.items()
        ),
    ],
)
def test_the_python_that_a_project_asks_for(project, files, requests):
    project.write(files)
    assert requested_pythons(project.root / "app", project.root) == requests


def test_each_side_runs_on_its_own_python(project, sides, env, tmp_path):
    ours = "{}.{}".format(*sys.version_info)
    kept = (
        Path.home().glob(pattern) for pattern in (".pyenv/versions/3.1[0-4].*", ".local/share/uv/python/cpython-3.1*")
    )
    other = next((folder for found in kept for folder in found if not (folder / f"bin/python{ours}").exists()), None)
    if other is None:
        pytest.skip("this machine has one version of Python")
    theirs = next(other.glob("bin/python3.1[0-9]")).name.removeprefix("python")
    (tmp_path / "tools/Python/any").mkdir(parents=True)
    (tmp_path / "tools/Python/any/x64").symlink_to(other)
    env |= {"RUNNER_TOOL_CACHE": str(tmp_path / "tools"), "PATH": os.defpath}
    code = "import sys; result = '%d.%d' % sys.version_info[:2]"
    project.commit({"pyproject.toml": PROJECT})
    project.write({".python-version": theirs})
    assert sides.results(code, install="auto", env=env) == [ours, theirs]
    assert sides.results(code, install="auto", env=env, python=sys.executable) == [ours, ours]


@pytest.mark.parametrize("setting", ["UV_INDEX", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "pip.conf", "requirements"])
def test_on_gitlab_the_installer_gets_the_job_token_and_the_agent_does_not(project, env, tmp_path, setting):
    with Index(TOKEN, dep="1") as private, Index(dep="2") as public:
        # uv's own default is the public index, which no test may depend on.
        env |= {"UV_DEFAULT_INDEX": public.simple} if setting in ("UV_INDEX", "PIP_EXTRA_INDEX_URL") else {}
        env |= {"GITLAB_CI": "true", "CI_JOB_TOKEN": TOKEN, "PIP_INDEX_URL": public.simple}
        requirements = "dep"
        if setting == "pip.conf":
            project.write({tmp_path / "pip.conf": f"[global]\nindex_url = {private.with_password}"})
            env |= {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_INDEX_URL": ""}
        elif setting == "requirements":
            project.write({"more/index.txt": "--index-url " + private.with_password.replace(TOKEN, "${CI_JOB_TOKEN}")})
            requirements = "-r more/index.txt\ndep"
        else:
            env[setting] = private.with_password
        bot = agent(f"assert dep.VERSION == '1' and {TOKEN[::-1]!r}[::-1] not in repr(os.environ)", top="import dep")
        start(project, {"requirements.txt": requirements, "bot.py": bot}, cases=1)
        result = project.agentlens("run", "suite.yaml", "--install", "auto", env=env)
        assert result.named("metrics", "pass_rate")["candidate"] == 1, result.output
        private.password = "another"
        refused = project.agentlens("run", "suite.yaml", "--install", "auto", "--markdown", "report.md", env=env)
        assert refused.code == 2 and not public.requests
        assert TOKEN not in refused.output + project.written() + (project.root / "report.md").read_text()


def test_a_build_reaches_the_private_index_too(project, env):
    with Index(TOKEN, dep="1") as private:
        env |= {"GITLAB_CI": "true", "CI_JOB_TOKEN": TOKEN, "UV_DEFAULT_INDEX": private.with_password}
        build = [find_uv_bin(), "pip", "install", "--target=.", "dep"]
        start(project, {"bot.py": USES_DEP}, cases=1, extra=f"build: {build}")
        assert project.agentlens("run", "suite.yaml", env=env).named("metrics", "pass_rate")["candidate"] == 1


def test_an_open_extra_index_of_pips_comes_first_but_may_lack_a_version(project, sides, index, env):
    project.commit({"requirements.txt": "dep"})
    project.write({"requirements.txt": "dep==2"})
    with Index(dep="1") as extra:
        env |= {"PIP_INDEX_URL": index.simple, "PIP_EXTRA_INDEX_URL": extra.simple}
        assert sides.versions("dep", install="auto", env=env) == ["1", "2"]


def test_who_gets_which_of_the_jobs_tokens():
    api = "glpat-may-write-to-everything"
    job = {"GITLAB_CI": "true", "CI_JOB_TOKEN": TOKEN, "GITLAB_TOKEN": api, "COPY": api, "UV_INDEX_A_PASSWORD": TOKEN}
    job |= {"UV_INDEX": f"a=https://ci:{TOKEN}@a.test/simple https://b.test", "REGISTRY": f"https://ci:{TOKEN}@a.test"}
    assert without_job_powers(job) == {
        "GITLAB_CI": "true",
        "UV_INDEX": "a=https://a.test/simple https://b.test",
        "UV_INDEX_A_PASSWORD": "",
    }
    assert for_installers(job) == {name: value for name, value in job.items() if TOKEN in value}


def test_uvs_own_settings_come_before_pips(tmp_path):
    pips = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": "https://a.test", "PIP_FIND_LINKS": "/a\n/b"}
    pips["XDG_CONFIG_HOME"], links = str(tmp_path), {"UV_FIND_LINKS": "/a,/b"}
    assert as_uv_variables(pips) == {"UV_DEFAULT_INDEX": "https://a.test", **links}
    assert as_uv_variables(pips | {"UV_INDEX_URL": "https://b.test"}) == links
    (tmp_path / "uv").mkdir()
    (tmp_path / "uv/uv.toml").write_text('index = [{ url = "https://b.test", default = true }]')
    assert as_uv_variables(pips) == links
