"""A fingerprint of what is not committed."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from agentlens.core.locations import is_output
from agentlens.sides.repository import Repository


def uncommitted_changes(repository: Repository, besides: Sequence[str] = ()) -> str | None:
    """None for a checkout that is clean but for what runs leave behind, and the paths in `besides`.

    Large files count by size and time."""
    digest = hashlib.sha256()
    entries = repository.git.records("status", "--porcelain", "--untracked-files=all", "--no-renames")
    entries = [entry for entry in entries if not (entry.startswith("??") and is_output(repository.root / entry[3:]))]
    entries = [entry for entry in entries if not any(map(Path(entry[3:]).is_relative_to, besides))]
    for entry in entries:
        path = repository.root / entry[3:]
        digest.update(os.fsencode(entry[3:]))
        if path.is_file():
            status = path.stat()
            small = status.st_size < 2**20 and os.access(path, os.R_OK)
            digest.update(path.read_bytes() if small else f"{status.st_size} {status.st_mtime_ns}".encode())
        elif (path / ".git").exists():
            inner = Repository(path)
            digest.update(f"{inner.head()} {uncommitted_changes(inner)}".encode())
    return digest.hexdigest()[:16] if entries else None
