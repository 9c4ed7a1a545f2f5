from shop import INSTRUCTIONS, pay_back, status_of
from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent, tool


@tool
def lookup_order(order_id: str) -> str:
    """Look up the status of an order.

    Args:
        order_id: The order's number.
    """
    return status_of(order_id)


@tool
def refund(order_id: str) -> str:
    """Refund an order.

    Args:
        order_id: The order's number.
    """
    return pay_back(order_id)


model = OpenAIModel(model_id="gpt-4.1-mini")
agent = CodeAgent(tools=[lookup_order, refund], model=model, instructions=INSTRUCTIONS)
caller = ToolCallingAgent(tools=[lookup_order, refund], model=model, instructions=INSTRUCTIONS)

FORMS = {
    "text": lambda question: caller.run(question),
    "full result": lambda question: caller.run(question, return_full_result=True),
    "stream": lambda question: agent.run(question, stream=True),
}
