"""Files to text and back. No encoding is guessed: detectors misread code pages, and say nothing."""

import re
from pathlib import Path
from typing import NamedTuple

import webencodings

from agentlens.core.errors import UsageError, did_you_mean

# One emoji makes Python keep the whole text at four bytes a character.
MAX_FILE_BYTES = 128 * 2**20
MAX_LOG_BYTES = 256 * 2**20
"""For reports and result logs, which programs write and a leaner parser reads."""
# A cell may hold U+0000 on purpose. UTF-16 that is read byte by byte has it in the first line, and after each line end.
_STRAY_ZERO = re.compile(r"\A[^\n\0]*+\0|(?<=\n)\0")
_HAS_ZEROS = "the file has zero bytes, so it is UTF-16 without a byte-order mark, or not text"


class Encoding(NamedTuple):
    """That of a file without a byte-order mark."""

    name: str = "utf-8"
    option: str = ""
    """How to state another one, with ENCODING for its name, where there is a way."""


UTF8 = Encoding()


class NotText(UsageError):
    def __init__(self, path: Path, line: int, problem: str) -> None:
        """Line 0 stands for the whole file."""
        super().__init__(f"{path}:{line}: {problem}" if line else f"{path}: {problem}")
        self.path, self.line, self.problem = path, line, problem


def problem_with_encoding(name: str) -> str | None:
    if webencodings.lookup(name):
        return None
    hint = did_you_mean(name, webencodings.LABELS.values()) or " Use a name such as `windows-1252` or `shift_jis`."
    return f"unknown encoding `{name}`.{hint}"


def read_text(path: Path, encoding: Encoding = UTF8, most_bytes: int = MAX_FILE_BYTES) -> str:
    """With every line end as `\\n`. Raises NotText."""
    try:
        text: str = webencodings.decode(_read_bytes(path, most_bytes), encoding.name, "strict")[0]
    except UnicodeDecodeError as error:
        raise _undecodable(path, encoding, error) from None
    text = _with_newlines(text)
    if "\0" in text and (zero := _STRAY_ZERO.search(text)):
        raise NotText(
            path, text.count("\n", 0, zero.end()) + 1, f"{_HAS_ZEROS}; {_remedies(path, encoding, 'utf-16le')}."
        )
    return text


def write_text(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise UsageError(f"{path}: cannot be written ({error.strerror}). Choose another path.") from None


def _read_bytes(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)  # A pipe has no size to ask for.
    except FileNotFoundError:
        near = did_you_mean(path.name, (sibling.name for sibling in path.parent.glob("*")))
        raise NotText(path, 0, f"no such file.{near}" if near else "no such file; check the path.") from None
    except OSError as error:
        raise NotText(path, 0, f"cannot be read ({error.strerror}); give the path of a readable file.") from None
    if len(data) > most:
        raise NotText(path, 0, f"the file is larger than {most >> 20} MiB; split it, or leave some of it out.")
    return data


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _undecodable(path: Path, encoding: Encoding, error: UnicodeDecodeError) -> NotText:
    is_utf16 = error.encoding.startswith("utf-16")
    before = error.object[: error.start].decode(error.encoding if is_utf16 else "latin-1")
    line = _with_newlines(before).count("\n") + 1
    if b"\0" in error.object and not is_utf16:
        return NotText(path, line, f"{_HAS_ZEROS}; {_remedies(path, encoding, 'utf-16le')}.")
    name = error.encoding.upper() if error.encoding.startswith("utf") else encoding.name
    cause = f"the file is not {name} (byte 0x{error.object[error.start]:02X})"
    return NotText(path, line, f"{cause}; {_remedies(path, encoding, 'windows-1252')}.")


def _remedies(path: Path, encoding: Encoding, example: str) -> str:
    in_excel = ' ("CSV UTF-8" in a spreadsheet)' if path.suffix.lower() == ".csv" else ""
    or_state = (
        f", or state its encoding, as in `{encoding.option.replace('ENCODING', example)}`" if encoding.option else ""
    )
    return f"save it as UTF-8{in_excel}{or_state}"
