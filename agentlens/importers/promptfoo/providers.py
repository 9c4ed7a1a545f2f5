"""A configuration's providers."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agentlens.core.javascript import to_json
from agentlens.importers.promptfoo.models import read_model
from agentlens.importers.promptfoo.project import DATA_SUFFIXES, FILE, Project, Refused, is_file, reporting
from agentlens.suite.parsing.documents import entries
from agentlens.suite.parsing.problems import Place
from agentlens.suite.promptfoo_prompts import wants_json
from agentlens.worker.scripts import script_in

_KEYS = {"id": str, "label": str, "config": dict, "transform": str, "prompts": list, "delay": int | float}
_SERVICE_KEYS = {"url": str, "method": str, "headers": dict, "body": object, "maxRetries": int}
_SERVICE_KEYS |= {"transformResponse": str, "responseParser": str, "validateStatus": str}
_OTHER_SERVICE_KEYS = (
    *("request", "queryParams", "multipart", "transformRequest", "sessionParser"),
    *("session", "sessionSource", "stateful", "auth", "signatureAuth", "tls", "tokenEstimation", "tools"),
    *("tool_choice", "transformToolsFormat"),
)


@dataclass(frozen=True)
class Provider:
    id: str
    place: Place
    label: str | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    transform: str | None = None
    prompts: list[str] | None = None
    folder: str | None = None
    model: str | None = None
    """As AgentLens names it."""
    written: Mapping[str, Any] = field(default_factory=dict)
    """A model's `config`, before promptfoo's rules for that model."""

    @property
    def name(self) -> str:
        script = script_in(self.id)
        return self.label or (Path(script[0]).stem if script else (self.model or self.id).partition("@")[0])

    @property
    def is_service(self) -> bool:
        return bool(re.match(r"https?(://|$)", self.id))

    @property
    def gives_text(self) -> bool:
        if self.model:
            return not (self.transform or may_give_data(self.config))
        return not self.transform and self.id.startswith(("echo", "exec:"))

    @property
    def works_as_model(self) -> bool:
        return bool(self.model) and self.gives_text and "{{" not in to_json(self.config)

    def with_config(self, config: Mapping[str, Any], place: Place, project: Project) -> "Provider":
        if not config:
            return self
        if not self.model:
            raise Refused("a prompt's `config` can only be carried over to a model; move it to the provider")
        written = {**self.written, **config}
        return replace(self, config=read_model(self.id, written, place, project)[1], written=written)

    def described(self, *more: str) -> dict[str, Any]:
        keys = {name: getattr(self, name) for name in ("id", "label", "transform", "folder", *more)}
        return {name: value for name, value in keys.items() if value}


def may_give_data(config: Mapping[str, Any]) -> bool:
    """Whether a model's output may be something other than text."""
    return "tools" in config or wants_json(config)


def read_providers(value: Any, place: Place, project: Project) -> list[Provider]:
    providers: list[Provider] = []
    for entry, at in entries(value, place):
        with reporting(at):
            providers += _providers_for(entry, at, project)
    return providers


def _providers_for(entry: Any, place: Place, project: Project) -> Iterator[Provider]:
    if is_file(entry) and entry.endswith(DATA_SUFFIXES):
        for path in project.find(entry):
            yield from read_providers(*project.document(path), project)
        return
    if isinstance(entry, dict) and len(entry) == 1 and not entry.keys() & _KEYS.keys():
        ((name, options),) = entry.items()
        entry = {**options, "id": name} if isinstance(options, dict) else name
    keys = project.read_keys({"id": entry} if isinstance(entry, str) else entry, _KEYS, place, ("env", "inputs"))
    if "id" not in keys:
        raise Refused("a provider needs an `id`")
    if keys.pop("delay", None):
        project.note("`delay` is left out; throttled model calls are retried.")
    if "transform" in keys:
        keys["transform"] = project.code(keys["transform"])
    yield _resolved(Provider(place=place, **keys), project)


def _resolved(provider: Provider, project: Project) -> Provider:
    name, place = re.sub(r"^python:", FILE, provider.id), provider.place.at("config")
    if name == "echo":
        return provider
    if name.startswith("exec:"):
        return replace(provider, folder=project.from_suite(project.reading.folder))
    if is_file(name) or re.fullmatch(r"[^:]+\.[cm]?[jt]s", name):
        config = _with_files_read(dict(provider.config), project)
        if python := config.pop("pythonExecutable", None):
            project.note(f"`pythonExecutable` is left out; pass --python {python} if that is not the project's own.")
        return replace(provider, id=project.code(FILE + name.removeprefix(FILE)), config=config)
    if provider.is_service:
        return replace(provider, id=name, config=_service(name, provider.config, place, project))
    model, params = read_model(name, provider.config, place, project)
    return replace(provider, model=model, config=params, written=provider.config)


def _service(name: str, written: Mapping[str, Any], place: Place, project: Project) -> dict[str, Any]:
    config = project.read_keys(written, _SERVICE_KEYS, place, _OTHER_SERVICE_KEYS)
    if transform := config.get("transformResponse") or config.pop("responseParser", None):
        config["transformResponse"] = project.code(transform)
    if "validateStatus" in config:
        config["validateStatus"] = project.code(config["validateStatus"])
    else:
        project.note("A status other than 2xx fails the trial, where promptfoo checks the body; see `validateStatus`.")
    if not re.match(r"https?://|\{\{", config.get("url", name)):
        raise Refused("an HTTP provider needs a `url` that starts with http:// or https://")
    if "body" in config:
        config["body"] = _with_files_read(config["body"], project)
    project.note("An HTTP provider is the same service for both sides, so `check` sees only the prompt's changes.")
    return config


def _with_files_read(value: Any, project: Project) -> Any:
    """At any depth, as in promptfoo."""
    if isinstance(value, dict):
        return {key: _with_files_read(item, project) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_files_read(item, project) for item in value]
    return project.content(value, trim=False) if is_file(value) else value
