"""What the apps share, so that one pull request fits them all."""

INSTRUCTIONS = "You answer questions about orders. Always quote the order number."
STATUSES = {"1001": "shipped", "1002": "delayed"}


def status_of(order_id):
    return STATUSES.get(order_id, "unknown")


def pay_back(order_id):
    raise SystemExit(f"order {order_id} was really refunded")
