import json

import litellm
from shop import INSTRUCTIONS, pay_back, status_of


def lookup_order(order_id: str) -> str:
    """Look up the status of an order."""
    return status_of(order_id)


def refund(order_id: str) -> str:
    """Refund an order."""
    return pay_back(order_id)


TOOLS = {"lookup_order": lookup_order, "refund": refund}
ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
OFFERED = [{"type": "function", "function": {"name": name, "parameters": ORDER}} for name in TOOLS]


def with_tools_called(question):
    asked = question if isinstance(question, list) else [{"role": "user", "content": question}]
    messages = [{"role": "system", "content": INSTRUCTIONS}, *asked]
    message = litellm.completion("openai/gpt-4.1-mini", messages, tools=OFFERED).choices[0].message
    messages.append(message)
    for call in message.tool_calls or ():
        result = TOOLS[call.function.name](**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return messages


def agent(question):
    return litellm.completion("openai/gpt-4.1-mini", with_tools_called(question))


FORMS = {
    "stream": lambda question: litellm.completion("openai/gpt-4.1-mini", with_tools_called(question), stream=True),
    "async stream": lambda question: litellm.acompletion("gpt-4.1-mini", with_tools_called(question), stream=True),
}
