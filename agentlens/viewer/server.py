"""Serves the pages to this machine only, and changes nothing."""

import asyncio
import socket
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from agentlens.core.errors import AgentLensError, UsageError
from agentlens.report import html
from agentlens.store import open_store
from agentlens.store.store import Store
from agentlens.viewer import pages

Page = Callable[[Store, pages.Query], str]

DEFAULT_PORT = 7447
_LOOPBACK = "127.0.0.1"
_PAGES: dict[str, Page] = {
    "/": pages.experiments,
    "/experiments/{experiment}": pages.experiment,
    "/compare": pages.comparison,
    "/history": pages.history,
}
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",  # The one rule that a page cannot set for itself.
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def serve(db: str, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Until interrupted. `on_ready` gets the address."""
    with open_store(db):  # A missing or foreign database is better reported now than on every page.
        pass
    app = web.Application(middlewares=[_only_by_local_name])
    app.add_routes(web.get(path, _handler(db, page)) for path, page in _PAGES.items())
    with _listen(port) as listener:
        on_ready(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/")
        web.run_app(app, sock=listener, print=None, access_log=None, shutdown_timeout=1)


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise UsageError(f"Port {port} is taken or not allowed (error {error.errno}). Pass another --port.") from None


@web.middleware
async def _only_by_local_name(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A website can point its own name at the loopback address, but the Host header then gives it away."""
    if request.headers.get("Host", "").partition(":")[0].lower() not in (_LOOPBACK, "localhost"):
        raise web.HTTPForbidden(text=f"The viewer answers only at {_LOOPBACK} and localhost.")
    try:
        return await handler(request)
    except web.HTTPNotFound:
        return _response(html.page("problem", message="There is no such page."), 404)


def _handler(db: str, page: Page) -> Handler:
    def render(query: pages.Query) -> web.Response:
        try:
            with open_store(db) as store:
                return _response(page(store, query), 200)
        except AgentLensError as error:
            return _response(html.page("problem", message=str(error)), 404 if isinstance(error, UsageError) else 409)

    async def handle(request: web.Request) -> web.Response:
        return await asyncio.to_thread(render, {**request.query, **request.match_info})

    return handle


def _response(page: str, status: int) -> web.Response:
    body = page.encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8", headers=_HEADERS)
