"""A chat API on loopback: python -m benchmarks.loopback_model DELAY_S. Prints its base URL.

It shouts the last message back. Given "0.7 text", it does so 7 times in 10. As a judge, it errs 2 times in 100.
"""

import asyncio
import json
import random
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web


def reply(text: str) -> str:
    if "<output>" in text:
        return json.dumps({"reason": "", "pass": ("wrong" not in text) == (random.random() >= 0.02)})
    chance = text.partition(" ")[0]
    return "wrong" if chance.replace(".", "").isdigit() and random.random() >= float(chance) else text.upper()


async def answer(request: web.Request) -> web.Response:
    body = await request.json()
    await asyncio.sleep(float(sys.argv[1]))
    message = {"role": "assistant", "content": reply(body["messages"][-1]["content"])}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    head = {"id": "1", "object": "chat.completion", "created": 1, "model": body["model"]}
    return web.json_response(
        head | {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage}
    )


@contextmanager
def serving(delay_s: float) -> Iterator[dict[str, str]]:
    """The environment that points a client at it."""
    with subprocess.Popen([sys.executable, __file__, str(delay_s)], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield {"OPENAI_BASE_URL": server.stdout.readline().strip(), "OPENAI_API_KEY": "none"}
        finally:
            server.kill()


if __name__ == "__main__":
    listening = socket.create_server(("127.0.0.1", 0), backlog=256)
    print(f"http://127.0.0.1:{listening.getsockname()[1]}/v1", flush=True)
    application = web.Application()
    application.router.add_post("/v1/chat/completions", answer)
    web.run_app(application, sock=listening, print=None, access_log=None)
