"""Sets up the broker and the gateway for one command."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from agentlens.errors import UsageError
from agentlens.execution.agents.base import Surroundings
from agentlens.models.broker import Broker, Reuse
from agentlens.models.gateway import Gateway
from agentlens.models.prices import Prices
from agentlens.models.recordings import Recordings
from agentlens.project.project import Project


@asynccontextmanager
async def open_surroundings(project: Project) -> AsyncIterator[Surroundings]:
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
