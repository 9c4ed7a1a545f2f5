import dspy
from shop import INSTRUCTIONS, pay_back, status_of

dspy.configure(lm=dspy.LM("openai/gpt-4.1-mini"))


def lookup_order(order_id: str) -> str:
    """Look up the status of an order."""
    return status_of(order_id)


def refund(order_id: str) -> str:
    """Refund an order."""
    return pay_back(order_id)


agent = dspy.ReAct(dspy.Signature("question -> answer", INSTRUCTIONS), tools=[lookup_order, refund])

FORMS = {
    "prediction": lambda question: agent(question=question),
    "awaited": lambda question: agent.acall(question=question),
    "stream": lambda question: dspy.streamify(agent)(question=question),
}
