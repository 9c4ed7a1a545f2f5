from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.tools import Toolkit
from shop import INSTRUCTIONS, pay_back, status_of


def lookup_order(order_id: str) -> str:
    """Look up the status of an order."""
    return status_of(order_id)


class Payments(Toolkit):
    def __init__(self):
        super().__init__(name="payments", tools=[self.refund])

    def refund(self, order_id: str) -> str:
        """Refund an order."""
        return pay_back(order_id)


agent = Agent(model=OpenAIChat(id="gpt-4.1-mini"), tools=[lookup_order, Payments()], instructions=INSTRUCTIONS)

FORMS = {
    "result": agent.run,
    "async": agent.arun,
    "stream": lambda question: agent.run(question, stream=True),
    "events": lambda question: agent.arun(question, stream=True, stream_events=True),
    "stream and result": lambda question: agent.run(question, stream=True, yield_run_output=True),
}
