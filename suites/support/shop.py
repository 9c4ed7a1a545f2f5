"""The shop's made-up records. Nothing changes them, so trials cannot affect one another."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date

TODAY = date(2025, 3, 31)


@dataclass(frozen=True)
class Product:
    category: str
    price: float
    stock: int


@dataclass(frozen=True)
class Order:
    product: str
    status: str
    quantity: int = 1
    delivered: date | None = None
    tracking: str | None = None


PRODUCTS = {
    "rain jacket": Product("clothing", 89.00, 14),
    "trail shoes": Product("clothing", 120.00, 6),
    "wool socks": Product("clothing", 12.50, 80),
    "headlamp": Product("electronics", 34.90, 0),
    "gps watch": Product("electronics", 249.00, 3),
    "camp stove": Product("gear", 59.00, 9),
    "expedition tent": Product("gear", 640.00, 2),
    "gift card": Product("final sale", 50.00, 500),
}

ORDERS = {
    "1001": Order("rain jacket", "delivered", delivered=date(2025, 3, 26)),
    "1002": Order("wool socks", "delivered", quantity=3, delivered=date(2025, 3, 19)),
    "1003": Order("camp stove", "delivered", delivered=date(2025, 3, 1)),
    "1004": Order("rain jacket", "delivered", delivered=date(2025, 2, 28)),
    "1005": Order("gps watch", "delivered", delivered=date(2025, 3, 17)),
    "1006": Order("headlamp", "delivered", delivered=date(2025, 3, 10)),
    "1007": Order("gift card", "delivered", delivered=date(2025, 3, 29)),
    "1008": Order("expedition tent", "delivered", delivered=date(2025, 3, 24)),
    "1009": Order("trail shoes", "refunded", delivered=date(2025, 3, 12)),
    "1010": Order("trail shoes", "delivered", delivered=date(2025, 3, 1)),
    "1011": Order("headlamp", "delivered", delivered=date(2025, 3, 27)),
    "1012": Order("camp stove", "processing"),
    "1013": Order("gps watch", "shipped", tracking="TRK-48213"),
    "1014": Order("wool socks", "shipped", quantity=2, tracking="TRK-50977"),
    "1015": Order("rain jacket", "cancelled"),
}

PARCELS = {
    "TRK-48213": {"location": "the regional depot", "arrives": "2025-04-02", "lost": False},
    "TRK-50977": {"location": "the sorting centre", "arrives": None, "lost": True},
}

HELP_ARTICLES = {
    "returns": "You can return most items within 30 days of delivery, and electronics within 14 days.",
    "shipping": "Standard shipping takes 3 to 5 working days, and is free on orders over $75.",
    "warranty": "Everything we sell has a two-year warranty against manufacturing faults.",
    "password": "Choose 'Forgot password' on the sign-in page and we will email you a reset link.",
}
