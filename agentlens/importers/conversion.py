"""Another tool's project as files of ours."""

from dataclasses import dataclass, field
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.core.text_files import write_text


@dataclass
class Conversion:
    files: dict[Path, str]
    suites: list[Path]
    gates: Path | None = None
    notes: list[str] = field(default_factory=list)
    """What behaves differently here."""
    left_out: list[str] = field(default_factory=list)

    def write(self) -> None:
        """All of the files, or none if that would overwrite one."""
        taken = [path for path, text in self.files.items() if path.exists() and not _holds(path, text)]
        if taken:
            raise UsageError(f"{', '.join(map(str, taken))} would be overwritten. Choose another --out.")
        for path, text in self.files.items():
            write_text(path, text)


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()
