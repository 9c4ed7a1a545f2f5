"""Each side runs its own code, however the project reached the environment."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

import agentlens

BASE, STALE, CANDIDATE = (f"VERSION = {name!r}" for name in ("base", "stale", "candidate"))
OWN = ["base", "candidate"]
IGNORED = {".gitignore": "build/\ndist/\n*.egg-info/\n"}


def pyproject(backend="setuptools.build_meta", extra="", name="my-shop"):
    build = f'[build-system]\nrequires = []\nbuild-backend = "{backend}"\n'
    return f'{build}[project]\nname = "{name}"\nversion = "1"\n{extra}'


def hatch(package, extra="", name="my-shop"):
    return pyproject("hatchling.build", f'[tool.hatch.build.targets.wheel]\npackages = ["{package}"]\n{extra}', name)


RENAMED = '[tool.setuptools]\npackages = ["shop"]\npackage-dir = {shop = "code"}'
SETUP_PY = (
    'from setuptools import setup\nNAME = "My.Shop"\nsetup(name=NAME, packages=["shop"], package_dir={"shop": "code"})'
)
SETUP_CFG = "[metadata]\nname = my_shop\n[options]\npackages = shop\npackage_dir =\n  shop = code\n"
INSTALLS = {
    "setuptools path file": ("src/shop", {"pyproject.toml": pyproject()}, "-e"),
    "setuptools finder": ("shop", {"pyproject.toml": pyproject()}, "-e"),
    "setuptools finder, renamed folder": ("code", {"pyproject.toml": pyproject(extra=RENAMED)}, "-e"),
    "setuptools strict": ("src/shop", {"pyproject.toml": pyproject()}, "-Ceditable_mode=strict -e"),
    "hatchling path file": ("lib/shop", {"pyproject.toml": hatch("lib/shop")}, "-e"),
    "hatchling finder": ("lib/shop", {"pyproject.toml": hatch("lib/shop", "dev-mode-exact = true")}, "editables -e"),
    "uv editable": (
        "src/shop",
        {"pyproject.toml": pyproject("uv_build", name="shop").replace("[]", '["uv_build"]')},
        "-e",
    ),
    "plain": ("lib/shop", {"pyproject.toml": hatch("lib/shop")}, ""),
    "wheel": ("src/shop", {"pyproject.toml": hatch("src/shop")}, "wheel"),
    "wheel from setup.py": ("code", {"setup.py": SETUP_PY}, "wheel"),
    "wheel from setup.cfg": (
        "code",
        {"setup.cfg": SETUP_CFG, "setup.py": "import setuptools; setuptools.setup()"},
        "wheel",
    ),
}


@pytest.mark.parametrize("kind", INSTALLS)
def test_installed_sibling_project(project, sides, kind):
    folder, files, how = INSTALLS[kind]
    package = f"libs/shop/{folder}"
    project.write(IGNORED | {f"libs/shop/{name}": text for name, text in files.items()})
    project.commit({f"{package}/__init__.py": "", f"{package}/agent.py": BASE, f"{package}/old.py": BASE})
    project.write({f"{package}/agent.py": STALE, f"{package}/new.py": CANDIDATE})
    if how == "wheel":
        sides.uv("build", "--wheel", "libs/shop")
        sides.install(*project.root.glob("libs/shop/dist/*.whl"))
    else:
        if how.startswith("editables"):
            sides.install("--reinstall", "editables")
        sides.install(*how.removeprefix("editables").split(), "./libs/shop")
    project.write({f"{package}/agent.py": CANDIDATE})
    (project.root / package / "old.py").unlink()
    litter = set(project.root.glob("libs/**/__pycache__"))

    assert sides.versions("shop.agent") == OWN
    assert sides.versions("shop.new") == ["no shop.new", "candidate"]
    assert sides.versions("shop.old") == ["base", "no shop.old"]
    assert set(project.root.glob("libs/**/__pycache__")) == litter


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("agent.py", {}),
        ("src/agent.py", {}),
        ("evals/agent.py", {"suite": "evals"}),
        ("apps/bot/src/agent.py", {"cwd": "apps/bot", "suite": "apps/bot"}),
        ("apps/bot/src/agent.py", {"suite": "apps/bot/evals"}),
        ("lib/agent.py", {"env": {"PYTHONPATH": "lib"}}),
    ],
)
def test_project_that_is_not_installed(project, sides, file, options):
    project.commit({file: BASE})
    project.write({file: CANDIDATE})
    assert sides.versions("agent", **options) == OWN
    assert project.git("status", "--porcelain") == f"M {file}"


@pytest.mark.parametrize("how", [[], ["-e"]])
def test_namespace_shared_with_a_third_party(project, sides, how):
    project.commit({"lib/pyproject.toml": hatch("src/acme"), "lib/src/acme/shop/__init__.py": BASE})
    project.write({"lib/src/acme/shop/__init__.py": STALE, "lib/src/acme/new.py": CANDIDATE})
    sides.install(*how, "./lib")
    project.write({"lib/src/acme/shop/__init__.py": CANDIDATE, sides.site / "acme/vendor.py": "VERSION = 'vendor'"})
    assert sides.versions("acme.shop") == OWN
    assert sides.versions("acme.new") == ["no acme.new", "candidate"]
    assert sides.versions("acme.vendor") == ["vendor", "vendor"]


@pytest.mark.parametrize("how", [[], ["-e"]])
def test_change_that_moves_the_project_and_renames_its_package(project, sides, how):
    project.commit({"a/pyproject.toml": hatch("old"), "a/old/__init__.py": BASE})
    shutil.rmtree(project.root / "a")
    project.write({"b/pyproject.toml": hatch("src/new"), "b/src/new/__init__.py": CANDIDATE})
    sides.install(*how, "./b")
    assert sides.versions("old") == ["base", "no old"]
    assert sides.versions("new") == ["no new", "candidate"]


def test_environment_installed_from_a_clone_that_holds_the_checkout(project, sides):
    project.commit({"pyproject.toml": hatch("lib/shop"), "lib/shop/__init__.py": BASE})
    sides.install("-e", ".")
    project.git("worktree", "add", "--detach", "feature")
    project.write({"lib/shop/__init__.py": STALE, "feature/lib/shop/__init__.py": CANDIDATE})
    project.root /= "feature"
    assert sides.versions("shop", python=str(sides.venv)) == OWN


def test_third_party_packages_are_neither_shadowed_nor_strays(project, sides):
    project.commit({"docs/demo/vendor/__init__.py": BASE, "tests/fixture/pyproject.toml": pyproject(name="vendor")})
    project.write(
        {
            sides.site / "vendor/__init__.py": "VERSION = 'vendor'",
            sides.site / "vendor-1.dist-info/RECORD": "vendor/__init__.py,,",
        }
    )
    assert sides.versions("vendor") == ["vendor", "vendor"]
    assert (sides.site / "vendor/__pycache__").is_dir()


def test_ignored_editable_project_is_third_party(project, sides):
    project.commit({".gitignore": "deps/", "deps/pyproject.toml": hatch("dep"), "deps/dep/__init__.py": STALE})
    sides.install("-e", "./deps")
    assert sides.versions("dep") == ["stale", "stale"]


def test_absolute_path_put_on_sys_path_through_a_symlink(project, sides, tmp_path):
    (tmp_path / "alias").symlink_to(project.root)
    project.commit({"lib/helper.py": BASE})
    project.write({"lib/helper.py": CANDIDATE, "extra/new.py": CANDIDATE})
    for root in (project.root, tmp_path / "alias"):
        insert = f"import sys; sys.path[:0] = ['{root}/lib', '{root}/extra']\n"
        assert sides.results(insert + "from helper import VERSION as result") == OWN
        assert sides.results(insert + "from new import VERSION as result") == ["no new", "candidate"]


def test_symlinks_into_the_checkout(project, sides):
    (project.root / "tracked.py").symlink_to(project.root / "lib/single.py")
    project.commit({"lib/shop/__init__.py": BASE, "lib/single.py": BASE})
    project.write({"lib/shop/__init__.py": CANDIDATE, "lib/single.py": CANDIDATE})
    for name in ("shop", "single.py"):
        (sides.site / name).symlink_to(project.root / "lib" / name)
    for module in ("shop", "single", "tracked"):
        assert sides.versions(module) == OWN


def test_bytecode_in_the_tree_is_not_read(project, sides):
    project.commit({"agent.py": STALE})
    compile_it = "import py_compile as c; result = c.compile('agent.py', invalidation_mode=c.PycInvalidationMode(3))"
    sides.results(compile_it)
    project.write({"agent.py": CANDIDATE})
    assert sides.versions("agent") == ["stale", "candidate"]


def test_candidate_file_loaded_by_path_is_a_stray(project, sides):
    project.commit({"helper.py": BASE})
    file = project.root / "helper.py"
    code = f"import importlib.util as u; s = u.spec_from_file_location('h', '{file}')\n"
    for loading in (
        "s.loader.exec_module(u.module_from_spec(s))",
        "import sys; sys.modules['h'] = u.module_from_spec(s)",
    ):
        for base, strays in ((True, [f"h ({file})"]), (False, [])):
            with sides.open(base=base) as side:
                assert sides.run(side, f"{code}{loading}; result = 1") == [1, strays]
    assert project.git("status", "--porcelain") == ""


def test_scripts_on_path_are_the_sides_own(project, sides):
    project.write({"bin/tool": "#!/bin/sh\necho base"})
    (project.root / "bin/tool").chmod(0o755)
    project.commit()
    project.replace("bin/tool", "base", "candidate")
    code = "import subprocess; result = subprocess.check_output(['tool'], text=True).strip()"
    assert sides.results(code, env={"PATH": f"{project.root}/bin"}) == OWN


def test_the_environments_own_sitecustomize_still_runs(project, sides):
    project.commit()
    project.write({sides.site / "sitecustomize.py": "VERSION = 'theirs'"})
    assert sides.versions("sitecustomize") == ["theirs", "theirs"]


def test_agentlens_itself_is_never_redirected(project, sides):
    checkout = Path(agentlens.__file__).resolve().parents[1]
    with sides.open(base=False) as side:
        side = replace(side, imports={**side.imports, "is_base": True, "moves": {str(checkout): str(project.root)}})
        code = f"""
import importlib.util as u, sys
spec = u.spec_from_file_location("agentlens", {agentlens.__file__!r})
sys.modules["agentlens"] = u.module_from_spec(spec)
from agentlens.worker.imports import __file__ as result
"""
        assert sides.run(side, code) == [str(checkout / "agentlens/worker/imports.py"), []]
