"""The agent loop: ask the model, run the tool that it names, and repeat until it answers."""

from __future__ import annotations

import json

from . import scripted_model, tools

MAX_STEPS = 8


def run(request: str) -> dict:
    messages = [{"role": "user", "content": request}]
    tokens = 0
    for step in range(1, MAX_STEPS + 1):
        reply = scripted_model.complete(messages)
        tokens += reply["tokens"]
        if "tool" not in reply:
            cost_usd = round(tokens * scripted_model.USD_PER_TOKEN, 8)
            return {"output": reply["content"], "steps": step, "tokens": tokens, "cost_usd": cost_usd}
        result = call_tool(reply["tool"], reply["arguments"])
        messages.append({"role": "assistant", "tool": reply["tool"], "arguments": reply["arguments"]})
        messages.append({"role": "tool", "content": json.dumps(result)})
    raise RuntimeError(f"no answer after {MAX_STEPS} steps")


def call_tool(name: str, arguments: dict) -> object:
    try:
        return getattr(tools, name)(**arguments)
    except LookupError as error:
        return {"error": str(error)}
