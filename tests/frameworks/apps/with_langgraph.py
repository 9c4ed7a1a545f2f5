from typing import TypedDict

from langchain.chat_models import init_chat_model
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from shop import INSTRUCTIONS, pay_back, status_of


@tool
def lookup_order(order_id: str) -> str:
    """Look up the status of an order."""
    return status_of(order_id)


@tool
def refund(order_id: str) -> str:
    """Refund an order."""
    return pay_back(order_id)


model = init_chat_model("openai:gpt-4.1-mini").bind_tools([lookup_order, refund])


async def assistant(state: MessagesState):
    return {"messages": [await model.ainvoke([("system", INSTRUCTIONS), *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node(assistant)
builder.add_node("tools", ToolNode([lookup_order, refund]))
builder.add_edge(START, "assistant")
builder.add_conditional_edges("assistant", tools_condition)
builder.add_edge("tools", "assistant")
agent = builder.compile(checkpointer=InMemorySaver())


class Answering(TypedDict):
    question: str
    documents: list[str]
    answer: str


def answer(state: Answering):
    status = lookup_order.invoke({"order_id": "1001"})
    return {"documents": ["Where parcels are"], "answer": f"Order 1001 is {status}."}


answering = StateGraph(Answering).add_node(answer).add_edge(START, "answer").compile()
FORMS = {"state without messages": lambda question: answering.invoke({"question": question})}
