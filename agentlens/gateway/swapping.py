"""`--model` for an agent that names its own: the same request, to the same address, for another model."""

from dataclasses import replace
from urllib.parse import quote, urlsplit

import msgspec

from agentlens.gateway.http import MODEL_IN_PATH, Request
from agentlens.gateway.providers import PROVIDERS

_OPENAI_APIS = ("chat", "responses", "completions")
_OWN_APIS = {
    "anthropic": ("anthropic",),
    "gemini": ("gemini", "interactions", "chat"),
    "vertex": ("gemini", "interactions", "chat", "anthropic"),
    "bedrock": ("converse", "anthropic", *_OPENAI_APIS),
}
_BY_HOST = {urlsplit(row.url).hostname: name for name, row in PROVIDERS.items() if row.url and row.needs_key}


def with_model(request: Request, reference: str) -> Request | None:
    """None for a call that is left alone: embeddings, or one to another provider than `reference` names."""
    assert request.wire
    api, (provider, _, name) = request.wire.NAME, reference.partition(":")
    # Ollama's own names have a colon, as in mistral:7b.
    if provider not in PROVIDERS or not name or (api == "ollama" and provider != "ollama"):
        name = reference
    elif not _serves(provider, request) or "@http" in name:
        return None
    in_path = MODEL_IN_PATH.search(request.parts.path)
    if api == "embeddings" or not (in_path or "model" in request.data):
        return None
    url, body = request.url, request.body
    if in_path:
        path = in_path.string[: in_path.start("name")] + quote(name, safe="@") + in_path.string[in_path.end("name") :]
        url = request.parts._replace(path=path).geturl()
    if "model" in request.data:
        publisher = "google/" * (request.model.startswith("google/") and "/" not in name)
        body = msgspec.json.encode(request.data | {"model": publisher + name})
    return replace(request, url=url, body=body, is_swapped=True)


def _serves(provider: str, request: Request) -> bool:
    assert request.wire
    path = request.parts.path
    if "/publishers/google/" in path:
        return provider in ("vertex", "gemini")
    cloud = "bedrock" if "/model/" in path else "vertex" if "/publishers/" in path else None
    apis = _OWN_APIS.get(provider, (*_OPENAI_APIS, provider))
    return request.wire.NAME in apis and (cloud or _BY_HOST.get(request.parts.hostname, provider)) == provider
