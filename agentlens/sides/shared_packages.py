"""A change of pinned versions, where both sides have one environment and so cannot differ in them."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from agentlens.core.records import Note
from agentlens.sides.environment import Environment, search_path
from agentlens.sides.lock_files import declaration, nearest_project, pinned_versions
from agentlens.sides.paths import counterpart
from agentlens.sides.side import Side


def version_notes(base: Side, candidate: Side) -> Iterator[Note]:
    checkout, where = candidate.checkout, candidate.environment
    if checkout.options.install or candidate.subject.build:
        return
    before, after = _declaration(where, base.tree or where.root), _declaration(where, where.root)
    if not (before and after) or before.read_bytes() == after.read_bytes():
        return
    old, new = pinned_versions(before), pinned_versions(after)
    moved = {name for name in old.keys() & new.keys() if old[name] != new[name]}
    installed = _installed_versions(candidate, moved) if moved else {}
    untested = [name for name, version in installed.items() if version in old[name] - new[name]]
    file = str(after.relative_to(where.root))
    if untested:
        yield Note("dependency_untested", tuple(sorted(untested)), file)
    elif shared := [name for name, version in installed.items() if version not in old[name]]:
        yield Note("dependency_shared", tuple(sorted(shared)), file)


def _installed_versions(side: Side, names: set[str]) -> dict[str, str]:
    from importlib.metadata import distributions

    folders = list(map(str, search_path(side.environment.python, side.environment.cwd, side.checkout.env)))
    return {name: each.version for name in names for each in islice(distributions(name=name, path=folders), 1)}


def _declaration(where: Environment, tree: Path) -> Path | None:
    project = nearest_project(tree, *(counterpart(each, where.root, tree) for each in (where.cwd, where.suite_folder)))
    return declaration(project, tree) if project else None
