"""Tells a request to a model from any other, by its address and its body."""

from __future__ import annotations

import json
import re
from functools import lru_cache

# The patterns are compiled on first use, since most processes that load this call no model.
_READABLE = {
    "chat": r"/chat/completions",
    "completions": r"/completions",
    "responses": r"/responses",
    "anthropic": r"/v1/messages",
    "gemini": r":(streamG|g)enerateContent",
    "interactions": r"/v\d\w*(/projects/.+)?/interactions",
    "converse": r"/model/.+/converse(-stream)?",
    "hosted": r"/model/.+/invoke(-with-response-stream)?|(?<!count-tokens):(streamR|r)awPredict",
    "ollama": r"/api/(chat|generate)",
    "embeddings": r"/embeddings|/api/embed|:embedContent|:batchEmbedContents|/models/[^/]*embedding[^/]*:predict",
}
"""By how their paths end. `hosted` is a cloud's one address for many makers' formats."""
_PROVIDER_HOST = (
    r"[^/]*//([^/]*\.)?(openai\.com|anthropic\.com|openai\.azure\.com|ai\.azure\.com|cohere\.(com|ai)|mistral\.ai|x\.ai"
    r"|groq\.com|replicate\.com|together\.(xyz|ai)|fireworks\.ai|deepseek\.com|perplexity\.ai|openrouter\.ai"
    r"|(router|api-inference)\.huggingface\.co|huggingface\.cloud|[\w-]*(aiplatform|generativelanguage)\.googleapis\.com"
    r"|(bedrock[\w-]*|runtime\.sagemaker)\.[\w-]+\.(amazonaws\.com|api\.aws))(:\d+)?/"
)
_PROMPTS = (
    "messages",
    "contents",
    "content",
    "input",
    "inputs",
    "prompt",
    "inputText",
    "texts",
    "requests",
    "instances",
)
_QUOTED_PROMPTS = tuple(f'"{key}"'.encode() for key in _PROMPTS)
_FREE = r"(?i)(count[-_]?tokens|computeTokens|tokenize|input_tokens|moderations)(:rawPredict)?$"
_MEDIA = (
    r"/(audio|images|videos|guardrail)/|/(rerank|embed|ocr|videos)$|:predictLongRunning$|/google/models/.*:predict$"
)
_GENERATING = (
    r"(?i)/(chat|generate|runs|predictions|conversations|batches|invocations|retrieveAndGenerate|models)\b"
    r"|/sessions/[^/]+/text$|:(stream)?(query|predict)$"
)
_GRPC = r"GenerativeService|PredictionService|ReasoningEngineExecutionService|xai_api\.|GRPCInferenceService"

FREE, MEDIA, TEXT = "free", "media", "text"
"""Calls that the gateway cannot read: those that cost nothing, those that cannot ask for a tool, and the rest."""


@lru_cache(maxsize=256)
def api_at(path: str) -> str | None:
    """The API that the gateway can read there."""
    return next((api for api, ending in _READABLE.items() if re.search(f"({ending})$", path)), None)


def is_readable(address: str, body: bytes) -> bool:
    """Other services have such paths too, and their calls must be neither shared nor replayed."""
    if not (api_at(address) and body.lstrip().startswith(b"{")):
        return False
    has_prompt = any(key in body for key in _QUOTED_PROMPTS)
    names_model = b'"model"' in body or any(part in address for part in ("/model/", "/models/", "/deployments/"))
    return (has_prompt and names_model) or bool(re.match(_PROVIDER_HOST, address))


def unreadable_kind(address: str, body: bytes | None, is_provider: bool = False) -> str | None:
    """Of a POST that does not pass the gateway. None if it is no call to a model."""
    is_provider, keys = is_provider or bool(re.match(_PROVIDER_HOST, address)), _keys(body)
    path = "/" + address.split("/", 3)[-1]
    if is_provider or "model" in keys or b'name="model"' in (body or b""):
        for kind, pattern in ((FREE, _FREE), (MEDIA, _MEDIA)):
            if re.search(pattern, path):
                return kind
    is_opaque = body is None or not body.lstrip().startswith(b"{")
    if (api := api_at(path)) and (is_provider or "model" in keys or (is_opaque and api in ("chat", "gemini"))):
        return MEDIA if api == "embeddings" else TEXT
    has_prompt = "model" in keys and not keys.isdisjoint(("messages", "contents", "prompt", "input", "inputs"))
    return TEXT if has_prompt or (is_provider and re.search(_GENERATING, path)) else None


def is_model_socket(address: str) -> bool:
    return bool(re.match(_PROVIDER_HOST, address) or re.search(r"/v\d\w*/(realtime|responses)\b|BidiGenerate", address))


def grpc_kind(method: str) -> str | None:
    if not re.search(_GRPC, method):
        return None
    return FREE if re.search(_FREE, method) else MEDIA if "Embed" in method else TEXT


def _keys(body: bytes | None) -> set[str]:
    try:
        data = json.loads(body) if body and b'"model"' in body else None
    except (ValueError, RecursionError):
        return set()
    return set(data) if isinstance(data, dict) else set()
