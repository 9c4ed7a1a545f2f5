"""An ASGI service that repeats its request."""

import json
import os


async def api(scope, receive, send):
    if scope["type"] != "http":
        return
    status, reply = 200 if scope["path"] == "/health" else 404, {}
    if scope["path"] == "/chat":
        body = json.loads((await receive())["body"])
        allowed = dict(scope["headers"])[b"authorization"].decode() == f"Bearer {os.environ['APP_TOKEN']}"
        status, reply = 200 if allowed else 401, {"reply": {"text": f"{body['message']} in {body['session']}"}}
    await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": json.dumps(reply).encode()})
