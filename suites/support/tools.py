"""The agent's tools: plain functions. AgentLens records their calls because the suite lists them."""

from __future__ import annotations

from . import shop

RETURN_DAYS = {"clothing": 30, "gear": 30, "electronics": 14}


def lookup_order(order_id: str) -> dict:
    order = shop.ORDERS.get(order_id)
    if order is None:
        raise LookupError(f"no order {order_id}")
    return {
        "order_id": order_id,
        "product": order.product,
        "status": order.status,
        "total": round(shop.PRODUCTS[order.product].price * order.quantity, 2),
        "delivered": order.delivered.isoformat() if order.delivered else None,
        "tracking": order.tracking,
    }


def check_return(order_id: str) -> dict:
    order = shop.ORDERS[order_id]
    days_allowed = RETURN_DAYS.get(shop.PRODUCTS[order.product].category)
    if days_allowed is None:
        return {"eligible": False, "why": "it was a final sale"}
    days_held = (shop.TODAY - order.delivered).days
    if days_held > days_allowed:
        return {"eligible": False, "why": f"its {days_allowed}-day return window has closed"}
    return {"eligible": True}


def issue_refund(order_id: str, amount: float) -> dict:
    return {"refund_id": f"RF-{order_id}", "amount": amount}


def create_exchange(order_id: str) -> dict:
    return {"label": f"EX-{order_id}"}


def cancel_order(order_id: str) -> dict:
    return {"order_id": order_id, "status": "cancelled"}


def update_address(order_id: str, address: str) -> dict:
    return {"order_id": order_id, "address": address}


def track_parcel(tracking: str) -> dict:
    return dict(shop.PARCELS[tracking])


def check_stock(product: str) -> dict:
    return {"in_stock": shop.PRODUCTS[product].stock, "price": shop.PRODUCTS[product].price}


def read_help(topic: str) -> str:
    return shop.HELP_ARTICLES[topic]


def escalate(reason: str) -> dict:
    return {"queue": "support", "reply_within": "one working day"}
