from dataclasses import dataclass

from pydantic import BaseModel
from pydantic_ai import Agent, RunContext
from shop import INSTRUCTIONS, pay_back, status_of


@dataclass
class Deps:
    token: str


def make_deps():
    return Deps(token="held-by-the-deps")


agent = Agent("openai:gpt-4.1-mini", deps_type=Deps, instructions=INSTRUCTIONS)


@agent.tool
def lookup_order(ctx: RunContext[Deps], order_id: str) -> str:
    """Look up the status of an order."""
    assert ctx.deps.token
    return status_of(order_id)


@agent.tool
def refund(ctx: RunContext[Deps], order_id: str) -> str:
    """Refund an order."""
    assert ctx.deps.token
    return pay_back(order_id)


class Answer(BaseModel):
    answer: str


async def events(question):
    async with agent.run_stream_events(question, deps=make_deps()) as stream:
        async for event in stream:
            yield event


FORMS = {
    "result": lambda question: agent.run_sync(question, deps=make_deps()),
    "structured": lambda question: agent.run(question, deps=make_deps(), output_type=Answer),
    "stream": lambda question: agent.run_stream(question, deps=make_deps()),
    "sync stream": lambda question: agent.run_stream_sync(question, deps=make_deps()),
    "events": events,
    "unopened events": lambda question: agent.run_stream_events(question, deps=make_deps()),
}
