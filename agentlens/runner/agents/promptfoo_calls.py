"""promptfoo's models and HTTP services, asked through the gateway, with their answers in promptfoo's form."""

from collections.abc import Mapping
from typing import Any

from agentlens.core.javascript import parsed, to_json, to_text
from agentlens.core.nunjucks import render
from agentlens.core.records import Trace
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.gateway import Gateway
from agentlens.gateway.http import Request
from agentlens.suite.promptfoo_prompts import messages_in, wants_json
from agentlens.worker.results import is_outage


class Ended(Exception):
    """The turn has no answer."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace


async def ask_model(
    gateway: Gateway, model: str, prompt: str, params: Mapping[str, Any], log: CallLog
) -> dict[str, Any]:
    earlier = len(log.tools)
    call = await gateway.models.complete(model, messages_in(prompt, model), params, log)
    if call is None:
        raise Ended(Trace())  # The log says why.
    tools = log.tools[earlier:]
    output: Any = parsed(call.text, call.text) if wants_json(params) else call.text
    if tools and call.api != "chat":
        blocks = ({"type": "tool_use", "id": each.id, "name": each.name, "input": each.arguments} for each in tools)
        output = "\n\n".join(filter(None, [call.text, *map(to_json, blocks)]))
    elif tools:
        output = [
            {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": to_text(each.arguments)}}
            for each in tools
        ]
        output = {"role": "assistant", "content": call.text, "tool_calls": output} if call.text else output
    return {"output": output, "finishReason": call.finish, "isRefusal": call.finish in ("content_filter", "refusal")}


def _with_json_parsed(value: Any) -> Any:
    """promptfoo sends a text that holds a JSON list or object as that list or object."""
    if isinstance(value, dict):
        return {key: _with_json_parsed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_json_parsed(item) for item in value]
    return data if isinstance(value, str) and isinstance(data := parsed(value), list | dict) else value


async def ask_service(
    gateway: Gateway, url: str, config: Mapping[str, Any], variables: Mapping[str, Any], log: CallLog
) -> tuple[int, str]:
    """The status and the body. One that is a model's API is retried, priced, shared and recorded like any other."""
    body = config.get("body")
    # JSON is parsed first, so that a quote in a variable cannot break it.
    body = _with_json_parsed(render(_with_json_parsed(body), variables))
    headers = {name.lower(): to_text(value) for name, value in render(config.get("headers", {}), variables).items()}
    request = Request(
        config.get("method", "GET" if body is None else "POST").upper(),
        render(url, variables),
        {"content-type": "application/json", **headers},
        b"" if body is None else to_text(body).encode(),
    )
    reply = await gateway.broker.exchange(request, log)
    return reply.status, reply.body.decode(errors="replace")


def refusal_of_service(gateway: Gateway, status: int, text: str) -> Ended:
    """Both sides ask the same service, so its being down says nothing about either."""
    problem, is_down = f"HTTP {status}: {text:.500}", is_outage(status) or gateway.broker.reuse.is_offline
    return Ended(Trace(fault=problem) if is_down else Trace(error=problem))
