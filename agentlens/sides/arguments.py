"""A command's words, as one side runs them."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import msgspec

from agentlens.core.values import encode_written
from agentlens.sides.environment import Environment
from agentlens.sides.paths import counterpart


def arguments_in(where: Environment, words: Sequence[str], model: str, own_files: Collection[str] = ()) -> list[str]:
    """With each word that names a file of the project pointing into this side's tree."""
    return [word if word in own_files else _located(where, word.replace("{model}", model)) for word in words]


def _located(where: Environment, word: str) -> str:
    if os.path.isabs(word):
        return str(counterpart(Path(word), where.checkout, where.root)) if os.path.exists(word) else word
    # A bare word such as `test` or `node` is not a path, even if a folder has that name.
    if word.strip("./") and ("/" in word or "." in word):
        for folder in (where.cwd, where.suite_folder):
            if os.path.exists(folder / word):
                return os.path.normpath(folder / word)
    return word


def program_variables(where: Environment, model: str, params: Mapping[str, object]) -> dict[str, str]:
    encoded = msgspec.json.encode(params, enc_hook=encode_written).decode()
    return {"AGENTLENS_ROOT": str(where.root), "AGENTLENS_MODEL": model, "AGENTLENS_PARAMS": encoded}
