"""Which keys of a model's `config` promptfoo reads, by vendor. It ignores all others, and so must an import."""

from typing import NamedTuple


class Keys(NamedTuple):
    sent: dict[str, str]
    """Each with its name in a suite's `params`."""
    refused: frozenset[str] | None
    """Those that promptfoo reads as well. None where it may pass on any key."""


def _keys(sent: str, refused: str | None, **renamed: str) -> Keys:
    return Keys({key: key for key in sent.split()} | renamed, None if refused is None else frozenset(refused.split()))


_CHAT = (
    "temperature top_p max_tokens max_completion_tokens seed stop frequency_penalty presence_penalty "
    "reasoning_effort verbosity user service_tier response_format tools tool_choice"
)
_MORE_OF_CHAT = "audio modalities functions function_call functionToolCallbacks tool_resources mcp headers"
_ANY = f"{_CHAT} top_k stop_sequences thinking parallel_tool_calls"
_BY_VENDOR = {
    "openai": _keys(_CHAT, _MORE_OF_CHAT),
    "azure": _keys(
        _CHAT, f"{_MORE_OF_CHAT} dataSources data_sources systemPrompt isReasoningModel o1 isClaudeOpus modelName"
    ),
    "groq": _keys(f"{_CHAT} include_reasoning reasoning_format", f"{_MORE_OF_CHAT} compound_custom search_settings"),
    "openrouter": _keys(f"{_CHAT} transforms models route provider", _MORE_OF_CHAT),
    "anthropic": _keys(
        "temperature top_p top_k max_tokens stop_sequences thinking service_tier tools tool_choice",
        "beta effort extra_body headers max_tool_calls mcp output_format",
    ),
    "gemini": _keys(
        "temperature service_tier tools tool_choice",
        "topK responseSchema safetySettings systemInstruction toolConfig tool_config functionCallingConfig "
        "functionToolCallbacks mcp headers useAssistantRole generationConfig",
        maxOutputTokens="max_tokens",
        topP="top_p",
        stopSequences="stop",
    ),
    "ollama": _keys(
        "temperature top_p seed stop frequency_penalty presence_penalty tools",
        "top_k min_p typical_p tfs_z mirostat mirostat_tau mirostat_eta repeat_last_n repeat_penalty penalize_newline "
        "num_keep think format truncate suffix system template raw dimensions",
        num_predict="max_tokens",
    ),
    "vertex": _keys(_ANY, None, maxOutputTokens="max_tokens", topP="top_p"),
    "bedrock": _keys(_ANY, None, maxTokens="max_tokens", topP="top_p"),
}
_RESPONSES = _keys(_ANY, None, max_output_tokens="max_completion_tokens")
READ_BY_A_MODEL = {key for each in (*_BY_VENDOR.values(), _RESPONSES) for key in (*each.sent, *(each.refused or ()))}
READ_BY_A_MODEL |= {"passthrough", "omitDefaults", "showThinking", "reasoning", "instructions"}


def keys_of(vendor: str, api: str | None) -> Keys:
    return _RESPONSES if api == "responses" else _BY_VENDOR.get(vendor, _keys(_ANY, None))
