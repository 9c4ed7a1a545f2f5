from langchain.agents import create_agent
from langchain.tools import tool
from shop import INSTRUCTIONS, pay_back, status_of


@tool
def lookup_order(order_id: str) -> str:
    """Look up the status of an order."""
    return status_of(order_id)


@tool
def refund(order_id: str) -> str:
    """Refund an order."""
    return pay_back(order_id)


agent = create_agent("openai:gpt-4.1-mini", tools=[lookup_order, refund], system_prompt=INSTRUCTIONS)


def ask(question):
    return {"messages": [{"role": "user", "content": question}]}


FORMS = {
    "state": lambda question: agent.invoke(ask(question)),
    "awaited": lambda question: agent.ainvoke(ask(question)),
    "messages": lambda question: agent.invoke(ask(question))["messages"],
    "last message": lambda question: agent.invoke(ask(question))["messages"][-1],
    "updates": lambda question: agent.stream(ask(question)),
    "values": lambda question: agent.stream(ask(question), stream_mode="values"),
    "tokens": lambda question: agent.astream(ask(question), stream_mode="messages"),
    "typed stream": lambda question: agent.stream(ask(question), version="v2"),
    "typed result": lambda question: agent.invoke(ask(question), version="v2"),
    "events": lambda question: agent.astream_events(ask(question)),
}
