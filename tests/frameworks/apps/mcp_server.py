import sys

from mcp.server import MCPServer
from shop import pay_back, status_of

server = MCPServer("orders")


@server.tool()
def lookup_order(order_id: str) -> str:
    """Look up the status of an order."""
    return status_of(order_id)


@server.tool()
def refund(order_id: str) -> str:
    """Refund an order."""
    return pay_back(order_id)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
