"""A configuration's providers."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agentlens.gateway.providers import PROVIDERS
from agentlens.importers.promptfoo.adapter.apis import wants_json
from agentlens.importers.promptfoo.adapter.scripts import script_in
from agentlens.importers.promptfoo.adapter.text import to_json
from agentlens.importers.promptfoo.project import DATA_SUFFIXES, FILE, Project, Refused, is_file, read_keys, reporting
from agentlens.suite.parsing.documents import entries
from agentlens.suite.parsing.problems import Place, quoted

_KEYS = {"id": str, "label": str, "config": dict, "transform": str, "prompts": list}
_SERVICE_KEYS = {"url": str, "method": str, "headers": dict, "body": object, "transformResponse": str}
_SENT_AS_WRITTEN = (
    *("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "seed", "stop", "stop_sequences"),
    *("frequency_penalty", "presence_penalty", "reasoning_effort", "verbosity", "thinking", "user", "service_tier"),
    *("response_format", "tools", "tool_choice", "parallel_tool_calls"),
)
_MODEL_KEYS = dict.fromkeys(_SENT_AS_WRITTEN, object) | {"apiBaseUrl": str, "passthrough": dict, "omitDefaults": bool}
_MODEL = re.compile(
    r"(?P<vendor>openai|anthropic|azure|azureopenai|google|vertex|bedrock|groq|mistral|cohere|ollama)"
    r"(?::(?:chat|messages|embeddings?))?"
    r":(?!(?:responses|completion|assistant|image|realtime|moderation|agents|live|kb|claude-agent-sdk)\b)(?P<name>.+)"
)
_VENDORS = {"azureopenai": "azure", "google": "gemini"}
_REASONS_FIRST = re.compile(r"o\d|gpt-[5-9]")


@dataclass(frozen=True)
class Provider:
    id: str
    place: Place
    label: str | None = None
    model: str | None = None
    """As AgentLens names it."""
    config: Mapping[str, Any] = field(default_factory=dict)
    transform: str | None = None
    prompts: list[str] | None = None
    folder: str | None = None

    @property
    def name(self) -> str:
        script = script_in(self.id)
        return self.label or (Path(script[0]).stem if script else (self.model or self.id).partition("@")[0])

    @property
    def gives_text(self) -> bool:
        if self.model:
            return not (self.transform or "tools" in self.config or wants_json(self.config))
        return not self.transform and self.id.startswith(("echo", "exec:"))

    @property
    def works_as_model(self) -> bool:
        return bool(self.model) and self.gives_text and "{{" not in to_json(self.config)

    def with_config(self, config: Mapping[str, Any], place: Place, project: Project) -> "Provider":
        if config and not self.model:
            place.report("a prompt's `config` can only be carried over to a model; move it to the provider.")
        added = _params(config, place, project) if self.model else {}
        return replace(self, config={**self.config, **added})

    def for_adapter(self) -> dict[str, Any]:
        keys = {name: getattr(self, name) for name in ("id", "label", "config", "transform", "folder")}
        return {name: value for name, value in keys.items() if value} | ({"api": self.api} if self.model else {})

    @property
    def api(self) -> dict[str, str]:
        vendor, _, name = (self.model or "").partition(":")
        known, (name, _, url) = PROVIDERS[vendor], name.partition("@")
        url = url or known.url or ""
        if not url or "{" in url:
            raise Refused(
                f"{quoted(self.id)} works only with a single prompt file that is also valid Jinja, and without"
                " tools, transforms, a prefix or a suffix; call it from a Python provider"
            )
        api = {"model": name, "format": known.api, "url": url, "key_variable": known.keys[0]}
        if vendor != "compatible":
            api |= {"url_variable": known.url_variable or "", "url_suffix": known.url_suffix}
        return {key: value for key, value in api.items() if value}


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
    keys = read_keys({"id": entry} if isinstance(entry, str) else entry, _KEYS, place)
    if "id" not in keys:
        raise Refused("a provider needs an `id`")
    if "transform" in keys:
        keys["transform"] = project.code(keys["transform"])
    yield _resolved(Provider(place=place, **keys), project)


def _resolved(provider: Provider, project: Project) -> Provider:
    name, place = re.sub(r"^python:", FILE, provider.id), provider.place.at("config")
    if name == "echo":
        return provider
    if name.startswith("exec:"):
        return replace(provider, folder=project.from_suite(project.reading.folder))
    if is_file(name):
        if "pythonExecutable" in provider.config:
            place.at("pythonExecutable").report("`pythonExecutable` cannot be carried over; pass --python instead.")
        config = {key: project.content(item) if is_file(item) else item for key, item in provider.config.items()}
        return replace(provider, id=project.code(name), config=config)
    if re.match(r"https?(://|$)", name):
        config = read_keys(provider.config, _SERVICE_KEYS, place)
        if "transformResponse" in config:
            config["transformResponse"] = project.code(config["transformResponse"])
        if not re.match(r"https?://", url := config.pop("url", name)):
            raise Refused("an HTTP provider needs a `url` that starts with http:// or https://")
        project.note("An HTTP provider is the same service for both sides, so `check` sees only the prompt's changes.")
        return replace(provider, id=url, config=config)
    found = _MODEL.fullmatch(name)
    if not found:
        raise Refused(f"the provider {quoted(name)} cannot be carried over; call it from a Python provider")
    vendor, params = _VENDORS.get(found["vendor"], found["vendor"]), _params(provider.config, place, project)
    model = f"{vendor}:{found['name']}"
    if url := provider.config.get("apiBaseUrl"):
        if vendor != "openai" or "{{" in url:
            raise Refused(f"this `apiBaseUrl` cannot be carried over; set {PROVIDERS[vendor].url_variable} instead")
        model = f"compatible:{found['name']}@{url.rstrip('/')}"
        project.note(f"The key for {url} is read from COMPATIBLE_API_KEY.")
    if vendor == "openai" and _REASONS_FIRST.match(found["name"]):
        for unsent in params.keys() & {"temperature", "max_tokens"}:
            project.note(f"`{unsent}` is left out for {found['name']}, as promptfoo leaves it out.")
            del params[unsent]
    elif vendor in ("openai", "anthropic") and not provider.config.get("omitDefaults"):
        # promptfoo sends these unasked, and AgentLens sends only what is written.
        params = ({} if "thinking" in params else {"temperature": 0}) | {"max_tokens": 1024} | params
    return replace(provider, model=model, config=params)


def _params(config: Mapping[str, Any], place: Place, project: Project) -> dict[str, Any]:
    if "apiKey" in config:
        place.at("apiKey").report("`apiKey` is not copied into a suite; set the provider's variable, and remove it.")
    keys = read_keys({key: item for key, item in config.items() if key != "apiKey"}, _MODEL_KEYS, place)
    params = {}
    for key, item in keys.items():
        if script_in(item):
            raise Refused(f"`{key}` from a script cannot be carried over; save it as JSON or YAML")
        if key in _SENT_AS_WRITTEN:
            params[key] = project.content(item) if is_file(item) else item
    return params | dict(keys.get("passthrough", {}))
