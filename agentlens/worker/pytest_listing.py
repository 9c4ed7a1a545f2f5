"""Describes the tests that pytest collects, for `sides.project_tests`."""

from __future__ import annotations

import inspect
import json
import sys
from typing import Any

from agentlens.worker import frameworks
from agentlens.worker.caught import CaughtExceptions
from agentlens.worker.targets import BadTarget

_MECHANICS = {"parametrize", "usefixtures", "filterwarnings", "skip", "skipif", "xfail"}
"""Marks that say how a test runs, not what it is about."""


def write_listing(path: str, tree: str) -> None:
    # As for any agent, these must be in place before its code is imported.
    CaughtExceptions(tree)
    frameworks.watch()
    try:
        from agentlens.worker.pytest_session import collect
    except ModuleNotFoundError as error:
        sys.exit(f"{sys.executable} has no `{error.name}`. Install it there, or choose another with --python.")
    try:
        collection = collect()
    except BadTarget as error:
        sys.exit(str(error))
    config = collection.config
    listing = {
        "tests": [_described(name, item) for name, item in collection.items.items()],
        "final_checks": sorted(filter(None, map(_place_of, collection.final_checks.functions))),
        "errors": collection.errors,
        "skipped": {name: str(config.rootpath / name.partition("::")[0]) for name in collection.skipped},
        "configuration": config.inipath and str(config.inipath),
        "patterns": config.getini("python_files"),
    }
    with open(path, "w", encoding="utf-8") as file:
        json.dump(listing, file)


def _described(name: str, item: Any) -> dict[str, Any]:
    from _pytest.skipping import evaluate_xfail_marks

    fixtures = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    functions = [getattr(item, "function", None), *(each.func for chain in fixtures.values() for each in chain)]
    try:
        parameters = json.dumps(item.callspec.params, sort_keys=True)
    except (AttributeError, TypeError, ValueError):
        parameters = None
    return {
        "id": name,
        "file": str(item.path),
        "line": (item.location[1] or 0) + 1,
        "holder": item.cls.__name__ if getattr(item, "cls", None) else None,
        "definitions": list(filter(None, map(_place_of, functions))),
        "parameters": parameters,
        "tags": sorted({mark.name for mark in item.iter_markers()} - _MECHANICS),
        "is_expected_to_fail": bool(evaluate_xfail_marks(item)),
        "is_function": functions[0] is not None,
    }


def _place_of(function: Any) -> tuple[str, str] | None:
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    return (code.co_filename, function.__qualname__) if code else None
