"""The agent that most examples name. It reports its own run."""

import re

REFUNDED = "Refund issued for order {order}"
COST_USD = 0.01


def run(message):
    order = re.search(r"\d+", message)
    if order is None:
        reply, tools = "Hello! How can I help?", []
    elif "refund" in message:
        reply, tools = REFUNDED.format(order=order[0]), ["lookup_order", "issue_refund"]
    else:
        reply, tools = f"Order {order[0]} has shipped", ["lookup_order"]
    return {"output": reply, "tool_calls": tools, "cost_usd": COST_USD}
