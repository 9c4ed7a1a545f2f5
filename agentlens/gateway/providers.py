"""Providers, as a table of APIs, addresses and keys."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from agentlens.core.errors import did_you_mean


class Provider(NamedTuple):
    api: Literal["openai", "anthropic", "anthropic-bedrock", "anthropic-vertex", "converse", "replicate"]
    keys: tuple[str, ...]
    """The variables that may hold its key. With none set, only a provider that `needs_key` is refused."""
    url: str | None
    """May name variables in braces."""
    url_variable: str | None = None
    """Replaces `url` when it is set."""
    url_suffix: str = ""
    """What the variable's own SDK appends to it."""
    needs_key: bool = True
    is_redirected: bool = False
    """Its own SDKs obey `url_variable`, so the gateway can stand in there."""
    former_url_variable: str | None = None

    @property
    def url_variables(self) -> list[str]:
        return list(filter(None, (self.url_variable, self.former_url_variable)))


_VERTEX = "https://{VERTEX_HOST}/v1/projects/{GOOGLE_CLOUD_PROJECT}/locations/{GOOGLE_CLOUD_LOCATION}/endpoints/openapi"

PROVIDERS = {
    "openai": Provider(
        "openai",
        ("OPENAI_API_KEY",),
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        is_redirected=True,
        former_url_variable="OPENAI_API_BASE",
    ),
    "azure": Provider(
        "openai", ("AZURE_OPENAI_API_KEY",), None, "AZURE_OPENAI_ENDPOINT", "/openai/v1", is_redirected=True
    ),
    "anthropic": Provider(
        "anthropic", ("ANTHROPIC_API_KEY",), "https://api.anthropic.com", "ANTHROPIC_BASE_URL", is_redirected=True
    ),
    "gemini": Provider(
        "openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GOOGLE_GEMINI_BASE_URL",
        "/v1beta/openai",
        is_redirected=True,
    ),
    "vertex": Provider("openai", ("GOOGLE_OAUTH_ACCESS_TOKEN",), _VERTEX, "VERTEX_BASE_URL", needs_key=False),
    "bedrock": Provider(
        "openai",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "https://bedrock-runtime.{AWS_REGION}.amazonaws.com/openai/v1",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "/openai/v1",
    ),
    "groq": Provider(
        "openai", ("GROQ_API_KEY",), "https://api.groq.com/openai/v1", "GROQ_BASE_URL", "/openai/v1", is_redirected=True
    ),
    "mistral": Provider("openai", ("MISTRAL_API_KEY",), "https://api.mistral.ai/v1", "MISTRAL_BASE_URL"),
    "cohere": Provider(
        "openai",
        ("CO_API_KEY", "COHERE_API_KEY"),
        "https://api.cohere.ai/compatibility/v1",
        "CO_API_URL",
        "/compatibility/v1",
    ),
    "huggingface": Provider("openai", ("HF_TOKEN",), "https://router.huggingface.co/v1", "HF_INFERENCE_BASE_URL"),
    "replicate": Provider("replicate", ("REPLICATE_API_TOKEN",), "https://api.replicate.com", "REPLICATE_BASE_URL"),
    **{
        name: Provider("openai", (f"{name.upper()}_API_KEY",), url, f"{name.upper()}_BASE_URL")
        for name, url in {
            "openrouter": "https://openrouter.ai/api/v1",
            "deepseek": "https://api.deepseek.com/v1",
            "xai": "https://api.x.ai/v1",
            "together": "https://api.together.xyz/v1",
            "fireworks": "https://api.fireworks.ai/inference/v1",
            "cerebras": "https://api.cerebras.ai/v1",
            "perplexity": "https://api.perplexity.ai",
        }.items()
    },
    "ollama": Provider(
        "openai", ("OLLAMA_API_KEY",), "http://localhost:11434/v1", "OLLAMA_BASE_URL", "/v1", needs_key=False
    ),
    "vllm": Provider("openai", ("VLLM_API_KEY",), "http://localhost:8000/v1", "VLLM_BASE_URL", needs_key=False),
    "compatible": Provider("openai", ("COMPATIBLE_API_KEY",), None, "COMPATIBLE_BASE_URL", needs_key=False),
}
_CLAUDE_ON = {
    "bedrock": Provider(
        "anthropic-bedrock", ("AWS_BEARER_TOKEN_BEDROCK",), "", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", needs_key=False
    ),
    "vertex": Provider(
        "anthropic-vertex", ("GOOGLE_OAUTH_ACCESS_TOKEN",), "", "ANTHROPIC_VERTEX_BASE_URL", needs_key=False
    ),
}
"""With an empty `url`, the SDK works it out."""
_CONVERSE = Provider(
    "converse",
    ("AWS_BEARER_TOKEN_BEDROCK",),
    "https://bedrock-runtime.{AWS_REGION}.amazonaws.com",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    needs_key=False,
)
_NEEDS_CONVERSE = re.compile(r"converse:|([\w-]+\.)?(amazon|meta|cohere|ai21)\.|arn:")
"""Bedrock's chat API does not serve these."""


class BadModel(Exception):
    """A model that cannot be used as it is named or set up. The message has the remedy."""


class Model(NamedTuple):
    provider: str
    api: str
    name: str
    url: str
    key: str | None


def resolve(reference: str, env: Mapping[str, str], offline: bool = False) -> Model:
    """`provider:model`, or `compatible:model@URL`. A replay needs neither key nor address."""
    kind, _, name = reference.partition(":")
    if kind not in PROVIDERS or not name:
        known = did_you_mean(kind, PROVIDERS) or f" The providers are {', '.join(PROVIDERS)}."
        raise BadModel(f"`{reference}` is not `provider:model`, as in openai:gpt-5-mini.{known}")
    provider = _CLAUDE_ON[kind] if kind in _CLAUDE_ON and "claude" in name else PROVIDERS[kind]
    if kind == "bedrock" and _NEEDS_CONVERSE.match(name) and (provider.api == "openai" or name.startswith("converse:")):
        provider, name = _CONVERSE, name.removeprefix("converse:")
    name, url = re.split(r"@(?=https?://)|$", name, maxsplit=1)
    if url and kind != "compatible":  # A suite must not be able to send a provider's key anywhere it likes.
        raise BadModel(f"Only `compatible:` takes an address. For {kind}, set {provider.url_variable}.")
    key = next(filter(None, map(env.get, provider.keys)), None)
    custom = env.get(provider.url_variable or "")
    if provider.needs_key and not (key or custom or offline):
        raise BadModel(f"`{reference}` needs a key: set {provider.keys[0]}, or pass it with --env-file.")
    if custom and not url:
        url = custom.rstrip("/").removesuffix(provider.url_suffix) + provider.url_suffix
    try:
        url = url or ("{" + f"{provider.url_variable}" + "}" if provider.url is None else provider.url).format_map(
            _places(env)
        )
    except KeyError as unset:
        if not offline:
            raise BadModel(f"`{reference}` needs an address: set {unset.args[0]}.") from None
        url = "http://replay.invalid/v1"
    if kind == "vertex" and name.startswith(("gemini", "gemma")):  # Its chat API wants the publisher too.
        name = f"google/{name}"
    return Model(kind, provider.api, name, url, key)


def _places(env: Mapping[str, str]) -> dict[str, str]:
    location = env.get("GOOGLE_CLOUD_LOCATION") or "global"
    host = "aiplatform.googleapis.com" if location == "global" else f"{location}-aiplatform.googleapis.com"
    known = {
        "AWS_REGION": env.get("AWS_DEFAULT_REGION", ""),
        **env,
        "GOOGLE_CLOUD_LOCATION": location,
        "VERTEX_HOST": host,
    }
    return {name: value for name, value in known.items() if value}
