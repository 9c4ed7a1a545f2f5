"""Gemini's Interactions."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import (
    CUT_SHORT,
    LATER,
    Answer,
    Data,
    RequestedTool,
    Usage,
    error_text,
    parsed_arguments,
)

NAME = "interactions"
_COUNTS = {
    "input": "prompt",
    "cached": "cachedContent",
    "output": "candidates",
    "thought": "thoughts",
    "tool_use": "toolUsePrompt",
}
"""As generateContent names them, which is the form that the price list reads."""


def messages(request: Data) -> list[Any]:
    given, instruction = request.get("input") or [], request.get("system_instruction")
    steps = [{"role": "user", "content": given}] if isinstance(given, str) else given
    return [{"role": "system", "content": instruction}] * bool(instruction) + (
        steps if isinstance(steps, list) else [steps]
    )


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    return ((step["call_id"], step, "result") for step in messages(request) if step.get("type") == "function_result")


def read(events: list[Data]) -> Answer:
    interaction = _assembled(events) if "event_type" in events[0] else events[0]
    status = interaction["status"]
    answer = Answer(interaction.get("model"), finish=status, truncated=status == "incomplete")
    answer.failure = error_text((interaction.get("errors") or [status])[0]) if status == "failed" else None
    answer.unreadable = LATER if status in ("queued", "in_progress") else None
    answer.holds_state = bool(interaction.get("environment_id"))
    for step in interaction.get("steps", interaction.get("outputs")) or ():  # `outputs` in the API's first form.
        kind = step["type"]
        if kind in ("model_output", "text"):
            answer.text += _text(step.get("content", [step]))
        elif kind == "thought":
            answer.reasoning += _text(step.get("summary"))
        elif kind.endswith("_call"):
            name = step.get("name") or kind.removesuffix("_call")
            answer.tools.append(RequestedTool(step.get("id", ""), name, step.get("arguments")))
    if usage := interaction.get("usage"):
        counts = {f"{theirs}TokenCount": usage.get(f"total_{ours}_tokens") for ours, theirs in _COUNTS.items()}
        grounding = usage.get("grounding_tool_count") or ()
        searches = sum(each.get("count", 0) for each in grounding if each.get("type") == "google_search")
        answer.usage = Usage("google", "default", {"usageMetadata": counts}, other={"web_searches": searches})
    return answer


def _text(parts: list[Data] | None) -> str:
    return "".join(part.get("text", "") for part in parts or ())


def _assembled(events: list[Data]) -> Data:
    interaction: Data = {"status": "failed", "errors": [CUT_SHORT]}
    steps: dict[int, Data] = {}
    pieces: defaultdict[int, list[str]] = defaultdict(list)
    for event in events:
        kind, delta = event["event_type"], event.get("delta") or {}
        if kind == "step.start":
            steps[event["index"]] = dict(event["step"])
        elif kind == "step.delta":
            step = steps[event["index"]]
            if delta["type"] == "arguments_delta":
                pieces[event["index"]].append(delta.get("arguments") or "")
            elif delta["type"] == "text":
                step.setdefault("content", []).append(delta)
            elif delta["type"] == "thought_summary":
                step.setdefault("summary", []).append(delta.get("content") or {})
            elif delta["type"] == step["type"]:
                step |= delta
        elif kind == "interaction.completed":
            interaction = event["interaction"]
        elif kind == "error":
            interaction = {"status": "failed", "errors": [event.get("error")]}
        elif kind.startswith("content."):
            raise LookupError(kind)
    for index, texts in pieces.items():
        steps[index]["arguments"] = parsed_arguments("".join(texts))
    return interaction | {"steps": list(steps.values()) or interaction.get("steps")}
