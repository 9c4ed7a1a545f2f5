"""The viewer's server, for this machine only. It writes nothing but marks, and those only with its token."""

import asyncio
import secrets
import socket
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from agentlens.core.errors import AgentLensError, UsageError
from agentlens.report import html
from agentlens.store import open_store
from agentlens.store.store import Store
from agentlens.viewer import pages, trials
from agentlens.viewer.pages import Page

DEFAULT_PORT = 7447
_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",  # The one rule that a page cannot set for itself.
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def serve(db: str, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Until interrupted. `on_ready` gets the address, with the token in it."""
    with open_store(db):  # A missing or foreign database is better reported now than on every page.
        pass
    token = secrets.token_urlsafe(16)
    app = web.Application(middlewares=[_only_by_local_name])
    app.add_routes(web.get(path, _page(db, page)) for path, page in pages.by_path().items())
    app.add_routes([web.get("/trials", _trials(db)), web.post("/marks", _mark(db, token))])
    with _listen(port) as listener:
        on_ready(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={token}")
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
        return _problem("There is no such page.", 404)


def _page(db: str, page: Page) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        query = {**request.query, **request.match_info}
        return await _with_store(db, lambda store: _response(page(store, query), 200, "text/html"), _problem)

    return handle


def _trials(db: str) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        query = dict(request.query)
        return await _with_store(db, lambda store: _response(trials.read(store, query), 200, "application/json"))

    return handle


def _mark(db: str, token: str) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        own, given = f"http://{request.host}", request.headers.get("Authorization", "").encode(errors="replace")
        if request.headers.get("Origin", own) != own or not secrets.compare_digest(given, f"Bearer {token}".encode()):
            return _response("To mark, first open the whole address that `agentlens view` printed.", 403)
        body = await request.read()

        def keep(store: Store) -> web.Response:
            trials.mark(store, body)
            return _response("", 200)

        return await _with_store(db, keep)

    return handle


def _response(body: str | bytes, status: int, kind: str = "text/plain") -> web.Response:
    body = body.encode(errors="replace") if isinstance(body, str) else body
    return web.Response(body=body, status=status, content_type=kind, charset="utf-8", headers=_HEADERS)


def _problem(message: str, status: int) -> web.Response:
    return _response(html.page("viewer/problem", message=message, suite=None), status, "text/html")


async def _with_store(
    db: str, answer: Callable[[Store], web.Response], refuse: Callable[[str, int], web.Response] = _response
) -> web.Response:
    def work() -> web.Response:
        try:
            with open_store(db) as store:
                return answer(store)
        except AgentLensError as error:
            return refuse(str(error), 404 if isinstance(error, UsageError) else 409)

    return await asyncio.to_thread(work)
