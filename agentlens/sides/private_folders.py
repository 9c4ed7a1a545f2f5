"""A side's own home, cache and temporary folders. Credentials and downloaded models are linked into them."""

import os
import re
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

_DOWNLOADS = re.compile(
    r"huggingface|torch|transformers|whisper|chroma|fastembed|tiktoken|data-gym|nltk_data|spacy|ollama|gpt4all|lm-studio"
    r"|modelscope|playwright|puppeteer|selenium|^(uv|pip|pypoetry|npm|_npx|yarn|pnpm|node|deno|bun|go-build|gradle)$",
    re.I,
)
_CREDENTIAL = re.compile(
    r"token|credential|oauth|(^|[._-])auth|api[_-]?key|secret|\.pem$|^\.(aws|azure|kube)$|gcloud", re.I
)
_WEIGHTS = (".safetensors", ".onnx", ".gguf", ".pt", ".pth", ".ckpt", ".h5", ".tflite", ".model")
_LARGE_BYTES = 20 * 2**20
_MOST_EXAMINED = 200


def is_cache(name: str) -> bool:
    return bool(re.search(r"cached?s?(\.\w+)*$", name, re.I))


def holds_no_answers(path: Path) -> bool:
    """Whether its last names mark it as a download or a credential, which all trials may share."""
    return (
        any(map(_DOWNLOADS.search, path.parts[-6:]))
        or any(map(_CREDENTIAL.search, path.parts[-2:]))
        or path.suffix in (*_WEIGHTS, ".lock", ".pyc")
        or _is_large_binary(path)
    )


def is_download(path: Path) -> bool:
    """Of an entry in a cache folder."""
    if _DOWNLOADS.search(path.name):
        return True
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return any(file.suffix in _WEIGHTS or _is_large_binary(file) for file in (path, *islice(files, _MOST_EXAMINED)))


def _is_large_binary(file: Path) -> bool:
    return file.suffix == ".bin" and file.is_file() and file.stat().st_size > _LARGE_BYTES


class PrivateFolders:
    def __init__(self, parent: Path, env: Mapping[str, str], shared: Collection[Path]) -> None:
        """`shared` are the user's files that the suite wants all trials to have."""
        self.home, self.temporary, self.cache = parent / "home", parent / "tmp", parent / "home/.cache"
        home, temporary = Path(env.get("HOME") or Path.home()), Path(env.get("TMPDIR") or tempfile.gettempdir())
        cache = Path(env.get("XDG_CACHE_HOME") or home / ".cache")
        self.stand_ins = {self.cache: cache, self.home: home, self.temporary: temporary}
        """The user's folder for each private one, the innermost first."""
        self.cache.mkdir(parents=True)
        self.temporary.mkdir()
        for entry in _entries(home):
            if entry.name != ".cache" and (not is_cache(entry.name) or _CREDENTIAL.search(entry.name)):
                _link(self.home / entry.name, entry)
        for entry in _entries(cache):
            inner = [each for each in _entries(entry, _MOST_EXAMINED) if _CREDENTIAL.search(each.name)]
            for each in [entry] if _CREDENTIAL.search(entry.name) or is_download(entry) else inner:
                _link(self.cache / each.relative_to(cache), each)
        for path in shared:
            private = next((own / path.relative_to(it) for own, it in self._holding(path)), None)
            if private and path.exists() and private.resolve().is_relative_to(parent):  # Else a link leads there.
                _link(private, path)
        # Also for what is not downloaded yet.
        downloads = {
            "HF_HOME": cache / "huggingface",
            "TORCH_HOME": cache / "torch",
            "UV_CACHE_DIR": cache / "uv",
            "TIKTOKEN_CACHE_DIR": Path(env.get("DATA_GYM_CACHE_DIR") or temporary / "data-gym-cache"),
            "FASTEMBED_CACHE_PATH": temporary / "fastembed_cache",
        }
        own = {"HOME": self.home, "XDG_CACHE_HOME": self.cache, "TMPDIR": self.temporary}
        self.env = {name: env.get(name, str(path)) for name, path in downloads.items()}
        self.env |= {name: str(path) for name, path in own.items()}
        # Every crew keeps its last outputs and its memory there, by default in the user's data folder.
        self.env["CREWAI_STORAGE_DIR"] = env.get("CREWAI_STORAGE_DIR", str(self.cache / "crewai"))

    def _holding(self, path: Path) -> list[tuple[Path, Path]]:
        return [(own, users) for own, users in self.stand_ins.items() if path.is_relative_to(users)]


def _entries(folder: Path, most: int | None = None) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return [Path(entry.path) for entry in islice(entries, most)]
    except OSError:
        return []


def _link(link: Path, target: Path) -> None:
    with suppress(FileExistsError):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
