from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI
from shop import INSTRUCTIONS, pay_back, status_of


def lookup_order(order_id: str) -> str:
    """Look up the status of an order."""
    return status_of(order_id)


def refund(order_id: str) -> str:
    """Refund an order."""
    return pay_back(order_id)


agent = FunctionAgent(tools=[lookup_order, refund], llm=OpenAI(model="gpt-4.1-mini"), system_prompt=INSTRUCTIONS)


async def result(question):
    return await agent.run(question)


async def handler(question):
    return agent.run(question)


async def events(question):
    return agent.run(question).stream_events()


FORMS = {"result": result, "handler": handler, "events": events}
