"""A promptfoo provider that is a model: its name in AgentLens, and the parameters that promptfoo would send it."""

import re
from collections.abc import Mapping
from typing import Any

from agentlens.gateway.providers import PROVIDERS
from agentlens.importers.promptfoo.model_keys import keys_of
from agentlens.importers.promptfoo.project import Project, Refused, is_file
from agentlens.suite.parsing.problems import Place, quoted
from agentlens.worker.scripts import script_in

_LIKE_OPENAI = (
    "openai",
    "azure",
    "groq",
    "mistral",
    "openrouter",
    "deepseek",
    "xai",
    "together",
    "fireworks",
    "cerebras",
    "perplexity",
    "huggingface",
    "litellm",
)
_VENDORS = {"azureopenai": "azure", "google": "gemini", "togetherai": "together"}
_MODEL = re.compile(
    rf"(?P<vendor>{'|'.join((*_LIKE_OPENAI, *_VENDORS))}|anthropic|vertex|bedrock|cohere|ollama)"
    r"(?::(?P<api>chat|messages|converse|responses|embeddings?|(?<=ollama:)completion))?"
    r":(?!(?:chat|converse|responses|completion|assistant|image|video|realtime|moderation|agents?|live|kb|codex"
    r"|claude-agent-sdk|claude-code|chatkit|transcription|voice|foundry-agent|mantle)(?::|$|-sdk|-app))(?P<name>.+)"
)
_OWN_DEFAULTS = {"deepseek": {"temperature": 0}, "mistral": {"max_tokens": 1024}}
_IN_THE_ENVIRONMENT = {
    "bedrock": {"region": "AWS_REGION"},
    "vertex": {"region": "GOOGLE_CLOUD_LOCATION", "projectId": "GOOGLE_CLOUD_PROJECT"},
    "azure": {"apiHost": "AZURE_OPENAI_ENDPOINT", "apiBaseUrl": "AZURE_OPENAI_ENDPOINT"},
    "openai": {"organization": "OPENAI_ORG_ID"},
    "ollama": {"num_ctx": "the server's OLLAMA_CONTEXT_LENGTH"},
}
_CONNECTION = {"apiKey": object, "apiKeyEnvar": str, "apiKeyRequired": bool, "apiBaseUrl": str, "apiHost": str}
_OTHER_KEYS = {"passthrough": dict, "omitDefaults": bool, "showThinking": bool, "maxRetries": int}
_OF_GENERATION = {"temperature", "maxOutputTokens", "topP", "stopSequences"}
_O_SERIES = re.compile(r"(^|/|ft:)(o\d|gpt-[6-9])")
_REASONS_FIRST = re.compile(r"(^|/|ft:)(o\d|gpt-[5-9])")
_CLAUDE_FROM_5 = re.compile(r"claude(-[a-z]+)+-([5-9]|[1-9]\d)(?![a-z\d])")
_GEMINI_WITHOUT_SAMPLING = re.compile(r"gemini-(4-|3\.[5-8]-flash|2\.5-(pro|flash)$|flash(-lite)?-latest$)")
_EARLIER_WITHOUT_SAMPLING = re.compile(r"claude-(opus-4-[78](?!\d)|mythos-preview)")


def read_model(name: str, config: Mapping[str, Any], place: Place, project: Project) -> tuple[str, dict[str, Any]]:
    if name in ("openai:chat", "openai:responses") and isinstance(config.get("model"), str):
        name, config = f"{name}:{config['model']}", {key: item for key, item in config.items() if key != "model"}
    found = _MODEL.fullmatch(name)
    if not found or (found["vendor"] == "huggingface" and found["api"] != "chat"):
        raise Refused(f"the provider {quoted(name)} cannot be carried over; call it from a Python provider")
    vendor, api = _VENDORS.get(found["vendor"], found["vendor"]), found["api"]
    (sent, refused), settings = keys_of(vendor, api), _IN_THE_ENVIRONMENT.get(vendor, {})
    if api in ("responses", "converse") and config.keys() & {"tools", "tool_choice", "response_format", "passthrough"}:
        raise Refused(f"tools and formats of the `{api}` API cannot be carried over; call it from a Python provider")
    if vendor == "bedrock" and api != "converse" and "claude" not in name:
        project.note(f"promptfoo has its own default parameters for {name}; here it gets only those that are written.")
    if api == "responses":
        project.note(f"{name} is asked through the Chat Completions API.")
    if vendor == "ollama" and "temperature" not in config:
        project.note(f"{name} is asked through Ollama's OpenAI API, whose usual `temperature` is not the model's own.")
    if vendor == "azure" and "apiVersion" in config:
        project.note(f"`apiVersion` is left out; {name} is asked through Azure's v1 API.")
    config = {key: item for key, item in config.items() if (vendor, key) != ("azure", "apiVersion")}
    generation = config.get("generationConfig")
    if vendor in ("gemini", "vertex") and isinstance(generation, dict) and generation.keys() <= _OF_GENERATION:
        config = {key: item for key, item in config.items() if key != "generationConfig"} | generation
    if refused is not None and _O_SERIES.search(found["name"]):
        refused |= {"reasoning"}
    known = dict.fromkeys(sent, object) | dict.fromkeys(settings, str | int)
    keys = project.read_keys(config, known | _CONNECTION | _OTHER_KEYS, place, refused)
    for key in sorted(settings.keys() & keys.keys()):
        project.note(f"Set {settings[key]} to {'https://' * (key == 'apiHost')}{keys.pop(key)} for {name}.")
    if keys.get("showThinking", "thinking" in keys):
        project.note("Checks see a model's answer without its reasoning, as with `showThinking: false`.")
    params = _params({sent[key]: value for key, value in keys.items() if key in sent}, project)
    if vendor == "anthropic":
        params = _with_anthropics_tools(params)
    if not keys.get("omitDefaults") and api != "converse":
        params = _unwritten(vendor, found["name"], params) | params
    unsent_keys = _unsent(vendor, found["name"], params)
    if api == "responses" and "max_output_tokens" in keys:
        unsent_keys = unsent_keys - {"max_completion_tokens"} | {"max_tokens"}
    for unsent in sorted(unsent_keys & params.keys()):
        del params[unsent]
        if unsent in keys:
            project.note(f"`{unsent}` is left out for {found['name']}, as promptfoo leaves it out.")
    reference = _reference(vendor, "converse:" * (api == "converse") + found["name"], keys, project)
    return reference, params | dict(keys.get("passthrough", {}))


def _params(keys: Mapping[str, Any], project: Project) -> dict[str, Any]:
    if key := next((key for key, item in keys.items() if script_in(item)), None):
        raise Refused(f"`{key}` from a script cannot be carried over; save it as JSON or YAML")
    return {key: project.content(item) if is_file(item) else item for key, item in keys.items()}


def _with_anthropics_tools(params: dict[str, Any]) -> dict[str, Any]:
    """promptfoo lets one list of tools, in OpenAI's form, serve every model."""
    tools, choice, changed = params.get("tools"), params.get("tool_choice"), dict[str, Any]()
    if isinstance(tools, list) and all(isinstance(tool, dict) and _function_in(tool) for tool in tools):
        changed["tools"] = [
            {key: function[key] for key in ("name", "description") if key in function}
            | {"input_schema": function.get("parameters") or {"type": "object", "properties": {}}}
            for function in map(_function_in, tools)
        ]
    if isinstance(choice, str):
        changed["tool_choice"] = {"type": "any" if choice == "required" else choice}
    elif isinstance(choice, dict) and (function := _function_in(choice)):
        changed["tool_choice"] = {"type": "tool", "name": function["name"]}
    return params | changed


def _function_in(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool.get("function")
    return function if isinstance(function, dict) and "name" in function else {}


def _thinks(params: Mapping[str, Any]) -> bool:
    return isinstance(params.get("thinking"), dict) and params["thinking"].get("type") != "disabled"


def _unwritten(vendor: str, name: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """promptfoo sends these unasked, and AgentLens sends only what is written."""
    if "claude" in name and vendor in ("anthropic", "bedrock", "vertex"):
        thinks = _thinks(params) or ("thinking" not in params and _CLAUDE_FROM_5.search(name))
        budget = params["thinking"].get("budget_tokens", 0) if _thinks(params) else 0
        return {"temperature": 0, "max_tokens": budget + 1024 if budget >= 2048 else 2048 if thinks else 1024}
    return _OWN_DEFAULTS.get(vendor, {"temperature": 0, "max_tokens": 1024}) if vendor in _LIKE_OPENAI else {}


def _unsent(vendor: str, name: str, params: Mapping[str, Any]) -> set[str]:
    """What the model would refuse."""
    if _CLAUDE_FROM_5.search(name) or _EARLIER_WITHOUT_SAMPLING.search(name):
        return {"temperature", "top_p", "top_k"}
    if vendor in ("gemini", "vertex") and _GEMINI_WITHOUT_SAMPLING.match(name):
        return {"temperature", "top_p", "top_k"}
    if "claude" in name and vendor not in _LIKE_OPENAI:
        return {"temperature", "top_k"} if _thinks(params) else {"temperature"} if "top_p" in params else set()
    if vendor in _LIKE_OPENAI and _REASONS_FIRST.search(name):
        return {"temperature", "max_tokens"}
    if vendor in ("openai", "openrouter"):
        return {"max_completion_tokens", "verbosity", *["reasoning_effort"] * ("gpt-oss" not in name)}
    return {"max_tokens"} if "max_completion_tokens" in params else set()


def _reference(vendor: str, name: str, keys: Mapping[str, Any], project: Project) -> str:
    """A suite never chooses which variable is sent where, so a key's own variable becomes a note."""
    url = (keys.get("apiHost") and f"https://{keys['apiHost']}/v1") or keys.get("apiBaseUrl", "").rstrip("/")
    url = url or "http://localhost:4000" * (vendor == "litellm")
    if own := next((each for each, known in PROVIDERS.items() if url and known.url == url), None):
        vendor = own
    elif url and vendor not in (*_LIKE_OPENAI, "ollama"):
        raise Refused(f"this address cannot be carried over; set {PROVIDERS[vendor].url_variable} instead")
    elif "{{" in url:
        project.note(f"Set COMPATIBLE_BASE_URL to the value of {url} for {name}.")
        vendor = "compatible"
    elif url:
        project.note(f"The key for {url} is read from COMPATIBLE_API_KEY, as for every `compatible:` model.")
        vendor, name = "compatible", f"{name}@{url}"
    variables = PROVIDERS[vendor].keys
    if keys.get("apiKeyEnvar", variables[0]) not in variables:
        project.note(f"Set {variables[0]} to the value of {keys['apiKeyEnvar']}.")
    if "apiKey" in keys:
        project.note(f"`apiKey` is not copied into a suite; set {variables[0]}.")
    return f"{vendor}:{name}"
