def lookup_order(order):
    return {"status": "paid"}


def delete_order(order):
    return {"status": "deleted"}


class Payments:
    def refund(self, order):
        return "refunded"
