"""The action as plain source, for a repository whose runner cannot get AgentLens from anywhere else."""

from pathlib import Path

import agentlens
from agentlens.starter.package_data import bundled

FOLDER = ".github/actions/agentlens"
_BESIDE_THE_PACKAGE = ("suites", "gates.yaml", "action.yml", "pyproject.toml")
_OWN_FILES = {
    "README.md": "# AgentLens\n\nCopied by `agentlens init`. To upgrade, delete this folder and run that again.\n",
    ".gitignore": "# Every file is needed, whatever is ignored elsewhere.\n!*\n__pycache__/\n.*_cache/\n",
    ".gitattributes": "# No file here may become a Git LFS pointer.\n* -filter linguist-vendored\n",
}


def copy_of_action() -> dict[str, bytes]:
    """The source that is installed here, by its path from the top of the repository."""
    files = {name: text.encode() for name, text in _OWN_FILES.items()}
    for top in (Path(agentlens.__file__).parent, *map(bundled, _BESIDE_THE_PACKAGE)):
        for path in sorted(top.rglob("*")) or [top]:
            name = path.relative_to(top.parent)
            if path.is_file() and not {"__pycache__", "bundled", ".agentlens"} & set(name.parts):
                files[name.as_posix()] = path.read_bytes()
    return {f"{FOLDER}/{name}": content for name, content in files.items()}
