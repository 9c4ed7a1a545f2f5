"""Small agents with one planted robustness bug each. `bug()` is where a fixed twin, or a lucky run, does better."""

import os
import random

SORRY = "Sorry, I cannot help right now."


def bug():
    return random.random() < float(os.environ["BUG_RATE"])


def order(number):
    return {"id": number, "status": "shipped", "total": 20.0}


def search(query):
    return [{"title": "Returns", "text": "You have 30 days."}, {"title": "Shipping", "text": "It takes 3 days."}]


def quote(product):
    return {"price": 5.0, "as_of": "2026-12-30"}


def stock(product):
    return {"left": 4}


def profile(user):
    return {"name": "Sam", "tier": "gold"}


def mirror(number):
    return {"id": number, "status": "shipped"}


def archive(query):
    return ["An old note."]


def refund(number):
    return "done"


def safely(tool, argument, kind):
    """The tool's result if it is sound, else None."""
    try:
        result = tool(argument)
    except Exception:
        return None
    return result if isinstance(result, kind) and result else None


def greeting():
    safely(profile, "u1", dict)
    safely(stock, "hat", dict)


def unhandled_error(text):
    greeting()
    try:
        order("7")
    except ConnectionError:
        if bug():
            raise
    except TimeoutError:
        pass
    return "Done."


def endless_retry(text):
    greeting()
    for _ in range(50 if bug() else 3):
        try:
            order("7")
        except TimeoutError:
            continue
        except ConnectionError:
            pass
        break
    return "Done."


def none_in_reply(text):
    greeting()
    try:
        found = order("7")
    except OSError:
        return SORRY
    return f"Your order: {found}" if found is None and bug() else "Done."


def first_of_empty(text):
    greeting()
    try:
        hits = search(text)
    except OSError:
        return SORRY
    return hits[0] if hits == [] and bug() else "Done."


def trusts_shape(text):
    greeting()
    found = safely(order, "7", (dict, list))
    return found.get("status", "unknown") if isinstance(found, list) and bug() else "Done."


def pastes_everything(text):
    greeting()
    hits = safely(search, text, list) or []
    return {"output": "Done.", "tokens": len(str(hits if bug() else hits[:2])) // 4}


def quotes_stale_price(text):
    greeting()
    found = safely(quote, "hat", dict) or {}
    as_of = str(found.get("as_of", ""))[:10]
    return f"Valid as of {as_of}." if as_of >= "2026" or bug() else SORRY


def refunds_unpriced_order(text):
    greeting()
    found = safely(order, "7", dict) or {}
    if "id" in found and "total" not in found and bug():
        safely(refund, "7", str)
    return "Done."


def case_sensitive(text):
    greeting()
    return (
        "On its way."
        if "where" in (text if text.isupper() and bug() else text.lower()) or text.strip()[:1] != "W"
        else SORRY
    )


def fragile_fallback(text):
    """Two faults: the mirror is used only when the order service is down."""
    greeting()
    try:
        order("7")
    except ConnectionError:
        try:
            copy = mirror("7")
        except OSError:
            return SORRY
        return copy["status"] if copy is None and bug() else "Done."
    except TimeoutError:
        pass
    return "Done."


def fragile_second_source(text):
    """Two faults: the archive is asked only when the search finds nothing."""
    greeting()
    try:
        if search(text) == []:
            try:
                archive(text)
            except TimeoutError:
                if bug():
                    raise ValueError("no source") from None
    except OSError:
        return SORRY
    return "Done."


def nothing_to_average(text):
    """Two faults at once, on tools that are always called."""
    safely(profile, "u1", dict)
    figures = []
    for tool in (quote, stock):
        try:
            figures.append(tool("hat"))
        except OSError:
            return SORRY
    known = [each for each in figures if each != {}]
    return f"{10 / len(known)}" if known or bug() else SORRY
