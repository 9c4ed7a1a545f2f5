"""Sets up what trials run in, for one command: the broker, the gateway, and room for their connections."""

import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from agentlens.core.errors import UsageError
from agentlens.gateway.broker import Broker, Reuse
from agentlens.gateway.gateway import Gateway
from agentlens.gateway.prices import Prices
from agentlens.gateway.recordings import Recordings
from agentlens.project.project import Project
from agentlens.runner.agents.base import Surroundings

_OPEN_FILES = 10_240
"""A trial in flight takes several, and macOS starts a process with 256. This is the most that it grants."""


def _allow_many_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


@asynccontextmanager
async def open_surroundings(project: Project) -> AsyncIterator[Surroundings]:
    _allow_many_open_files()
    options, suite = project.options, project.suite
    reuse = Reuse(share=options.share, mode=options.cassette_mode)
    if options.cassette:
        if options.cassette_mode == "replay" and not options.cassette.is_file():
            raise UsageError(f"{options.cassette}: no such cassette. Record it first, with --cassette-mode record.")
        if not suite.gateway:
            raise UsageError(
                "A cassette needs the gateway. Remove `gateway: false` from the suite, or drop --cassette."
            )
        replaced = [case.id for case in project.cases] if options.cassette_mode == "record" else []
        reuse.cassette = Recordings(options.cassette, replacing=replaced)
    elif options.cassette_mode != "auto":
        raise UsageError("--cassette-mode needs --cassette FILE.")
    async with AsyncExitStack() as stack:
        broker = Broker(reuse, Prices(suite.prices), project.secrets)
        stack.push_async_callback(broker.close)
        gateway = Gateway(broker, project.env) if suite.gateway else None
        if gateway:
            stack.push_async_callback(gateway.close)
        yield Surroundings(suite, project.env, project.secrets, broker, gateway)
