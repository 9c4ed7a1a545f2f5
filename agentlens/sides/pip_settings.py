"""pip's package indexes, in uv's variables: uv reads none of pip's settings, and would use the public index.

The action's installer loads this file by its path, so it uses the standard library of Python 3.8 alone.
"""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

_IN_UV = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "extra-index-url": ("UV_EXTRA_INDEX_URL",),
    "find-links": ("UV_FIND_LINKS",),
    "trusted-host": ("UV_INSECURE_HOST",),
}
_OWN_DEFAULT_INDEX = re.compile(r"^\s*(-i\b|--index-url|--no-index|index-url\s*=)|^[^#]*\bdefault\s*=\s*true", re.M)


def as_uv_variables(env: Mapping[str, str], project_files: Iterable[Path] = ()) -> dict[str, str]:
    """What uv has been told already, in a variable or a file, stays as it is."""
    settings, variables = _settings(env), {}
    if any(_OWN_DEFAULT_INDEX.search(_text(file)) for file in (*project_files, *_uv_files(env))):
        settings.pop("index-url", None)
    for key, names in _IN_UV.items():
        if settings.get(key) and not any(map(env.get, names)):
            variables[names[0]] = ("," if key == "find-links" else " ").join(settings[key].split())
    return variables


def for_public_tools(env: Mapping[str, str]) -> dict[str, str]:
    """A mirror may be the only way to them. An extra index is the project's, and may hold only some builds."""
    variables = {name: value for name, value in as_uv_variables(env).items() if name != "UV_EXTRA_INDEX_URL"}
    return {**variables, "UV_INDEX_STRATEGY": "unsafe-best-match"}


def forbids_indexes(env: Mapping[str, str]) -> bool:
    """uv has no variable for this."""
    return _settings(env).get("no-index", "").lower() in ("1", "true", "yes", "on")


def _settings(env: Mapping[str, str]) -> dict[str, str]:
    settings = {}
    for section in ("global", "install"):
        for file in _pip_files(env):
            parser = configparser.RawConfigParser()
            with suppress(configparser.Error):
                parser.read_string(_text(file))
                settings.update({key.replace("_", "-"): value for key, value in parser.items(section)})
    given = {name[4:].lower().replace("_", "-"): value for name, value in env.items() if name.startswith("PIP_")}
    return {**settings, **{key: value for key, value in given.items() if value}}


def _pip_files(env: Mapping[str, str]) -> list[Path]:
    """Later ones win."""
    named, home = env.get("PIP_CONFIG_FILE"), Path(env.get("HOME") or Path.home())
    if named == os.devnull:
        return []
    system = [Path(folder, "pip") for folder in (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)]
    system += [Path("/etc"), Path("/Library/Application Support/pip")]
    users = [home / ".pip", _config_home(env) / "pip", home / "Library/Application Support/pip"]
    active = [Path(env["VIRTUAL_ENV"])] if env.get("VIRTUAL_ENV") else []
    folders = [*system, *([] if named and os.path.exists(named) else users), *active]
    return [*(folder / "pip.conf" for folder in folders), *([Path(named)] if named else [])]


def _uv_files(env: Mapping[str, str]) -> list[Path]:
    named = env.get("UV_CONFIG_FILE")
    return [Path(named)] if named else [_config_home(env) / "uv/uv.toml", Path("/etc/uv/uv.toml")]


def _config_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("XDG_CONFIG_HOME") or Path(env.get("HOME") or Path.home(), ".config"))


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
