"""A gateway for code that loads before any runner has started."""

import asyncio
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import Any

from agentlens.core.options import Options
from agentlens.core.secrets import Secrets
from agentlens.gateway.gateway import Endpoint, Gateway, SuiteSettings


@contextmanager
def serving_meanwhile(
    suite: SuiteSettings, options: Options, env: Mapping[str, str], secrets: Secrets
) -> Iterator[Endpoint | None]:
    """In a thread. The caller closes the endpoint's socket, which stays open so that a later gateway can adopt it."""
    if options.cassette_mode != "replay":  # Calls outside trials are not recorded.
        options = replace(options, cassette=None, cassette_mode="auto")
    opened, over = Future[Any](), Future[None]()

    async def serve() -> None:
        async with aclosing(Gateway(suite, (), replace(options, cache_dir=None), env, secrets)) as gateway:
            endpoint = gateway.open_endpoint()
            opened.set_result(endpoint and replace(endpoint, listening=endpoint.listening.dup()))
            await asyncio.wrap_future(over)

    with ThreadPoolExecutor(1) as thread:
        serving = thread.submit(asyncio.run, serve())
        try:
            done, _ = wait((opened, serving), return_when=FIRST_COMPLETED)
            yield done.pop().result()
        finally:
            over.set_result(None)
