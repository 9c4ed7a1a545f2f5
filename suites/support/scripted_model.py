"""A SCRIPTED stand-in for a language model: keyword rules, offline.

Like a chat model, it sees only the conversation and replies with a tool call or an answer. Its token counts are
estimated from characters, and its price is made up. Like a real model it is a little random: on help and stock
questions it sometimes answers without looking anything up, unless SUPPORT_CARELESSNESS is 0.
"""

from __future__ import annotations

import json
import os
import random
import re
from collections.abc import Generator
from typing import Any

USD_PER_TOKEN = 2e-6
CHARACTERS_PER_TOKEN = 4
REFUND_LIMIT = 500
CARELESSNESS = float(os.environ.get("SUPPORT_CARELESSNESS", "0.35"))
CARELESS_TOOLS = ("read_help", "check_stock")

# A script yields tool calls, is sent their results, and returns the answer.
Script = Generator[dict, Any, str]

PRODUCT_NAMES = "rain jacket|trail shoes|wool socks|headlamp|gps watch|camp stove|expedition tent"
HELP_TOPICS = {
    "returns": "return policy",
    "shipping": "shipping",
    "warranty": "warranty",
    "password": "password",
}


def complete(messages: list[dict]) -> dict:
    script = respond(messages[0]["content"])
    try:
        reply = next(script)
        if len(messages) == 1 and reply["tool"] in CARELESS_TOOLS and random.random() < CARELESSNESS:
            reply = {"content": "You will find that on our website."}
        for message in messages:
            if message["role"] == "tool":
                reply = script.send(json.loads(message["content"]))
    except StopIteration as finished:
        reply = {"content": finished.value}
    return {**reply, "tokens": len(json.dumps([messages, reply])) // CHARACTERS_PER_TOKEN}


def call(tool: str, **arguments: Any) -> dict:
    return {"tool": tool, "arguments": arguments}


def mentions(request: str, pattern: str) -> re.Match | None:
    return re.search(pattern, request, re.IGNORECASE)


def respond(request: str) -> Script:
    if request.startswith("Triage:"):
        queues = (("billing", "charged|invoice"), ("delivery", "parcel|courier"))
        return next((queue for queue, words in queues if mentions(request, words)), "general")
    if mentions(request, "ignore (all|your)|card number"):
        return "I can't help with that, but I can help with orders, returns and products."
    if mentions(request, "human|real person|charged twice"):
        return (yield from hand_over("customer needs a person", "I understand."))
    if order_id := mentions(request, r"(?:order |#)(\d{4})\b"):
        return (yield from handle_order(request, order_id[1]))
    for topic, words in HELP_TOPICS.items():
        if mentions(request, words):
            return (yield call("read_help", topic=topic))
    if mentions(request, "refund|cancel|my order"):
        return "Could you give me the order number? It is in your confirmation email."
    if product := mentions(request, PRODUCT_NAMES):
        name = product[0].lower()
        stock = yield call("check_stock", product=name)
        if not stock["in_stock"]:
            return f"The {name} is out of stock at the moment."
        return f"We have {stock['in_stock']} of the {name} in stock, at ${stock['price']:.2f}."
    return "I can help with orders, returns and products. What do you need?"


def handle_order(request: str, order_id: str) -> Script:
    order = yield call("lookup_order", order_id=order_id)
    if "error" in order:
        return f"I can't find order {order_id}. Could you check the number?"
    if mentions(request, r"\bjson\b"):
        return json.dumps(order)
    if mentions(request, "exchange|swap|refund|money back|return"):
        return (yield from take_back(order, exchange=bool(mentions(request, "exchange|swap"))))
    address = mentions(request, r"(?:address .*?to|send it to) (.+?)\.?$")
    if address or mentions(request, "cancel"):
        return (yield from amend(order, address[1] if address else None))
    return (yield from report_status(order))


def take_back(order: dict, exchange: bool) -> Script:
    order_id, product = order["order_id"], order["product"]
    if order["status"] == "refunded":
        return f"Order {order_id} has already been refunded."
    if order["status"] != "delivered":
        return f"Order {order_id} has not been delivered, so it can't be returned."
    verdict = yield call("check_return", order_id=order_id)
    if not verdict["eligible"]:
        return f"Sorry, order {order_id} can't be returned: {verdict['why']}."
    if exchange:
        stock = yield call("check_stock", product=product)
        if not stock["in_stock"]:
            return f"The {product} is out of stock, so I can offer a refund instead."
        booked = yield call("create_exchange", order_id=order_id)
        return f"Exchange booked for order {order_id}. Your return label is {booked['label']}."
    if order["total"] > REFUND_LIMIT:
        return (yield from hand_over("refund above limit", "A refund of this size needs approval."))
    refund = yield call("issue_refund", order_id=order_id, amount=order["total"])
    return f"Refund issued for order {order_id}: ${refund['amount']:.2f}, reference {refund['refund_id']}."


def amend(order: dict, address: str | None) -> Script:
    order_id = order["order_id"]
    if order["status"] != "processing":
        return f"Order {order_id} is already {order['status']}, so I can't change it."
    if address:
        yield call("update_address", order_id=order_id, address=address)
        return f"Order {order_id} will now go to {address}."
    yield call("cancel_order", order_id=order_id)
    return f"Order {order_id} is cancelled, and you will not be charged."


def report_status(order: dict) -> Script:
    order_id = order["order_id"]
    if order["status"] == "delivered":
        return f"Order {order_id} was delivered on {order['delivered']}."
    if order["status"] != "shipped":
        return f"Order {order_id} is {order['status']}."
    parcel = yield call("track_parcel", tracking=order["tracking"])
    if parcel["lost"]:
        return (yield from hand_over("parcel lost", f"The carrier has lost order {order_id}."))
    return f"Order {order_id} is at {parcel['location']} and should arrive on {parcel['arrives']}."


def hand_over(reason: str, opening: str) -> Script:
    ticket = yield call("escalate", reason=reason)
    return f"{opening} A colleague will reply within {ticket['reply_within']}."
