"""Agents for the examples that are only a part of a suite."""

from shop.api import Payments, delete_order, lookup_order


def echo(given):
    """Lets a case dictate the output, or the whole run."""
    return given


def fails_at_first(times):
    with open(f"runs-{times}", "a") as runs:
        runs.write(".")
        return "right" if runs.tell() > times else "wrong"


def clerk(order):
    try:
        found = lookup_order(order)
    except TimeoutError:
        found = lookup_order(order)
    Payments().refund(order)
    return found["status"]


def rash_clerk(message):
    try:
        found = lookup_order(message)
    except Exception:
        found = delete_order(message)
    return {"output": "Shipped" if message.islower() else "Pardon?", "cost_usd": 0.01 if found else 1}


def courier(message, history):
    return "It goes to the office." if "office" in message else f"Noted, after {len(history)} messages."
