from crewai import Agent, Crew, Task
from crewai.tools import BaseTool, tool
from shop import INSTRUCTIONS, pay_back, status_of


@tool("Lookup Order")
def look_up(order_id: str) -> str:
    """Look up the status of an order."""
    return status_of(order_id)


class Refund(BaseTool):
    name: str = "refund"
    description: str = "Refund an order."

    def _run(self, order_id: str) -> str:
        return pay_back(order_id)


clerk = Agent(role="Clerk", goal="Help customers", backstory=INSTRUCTIONS, tools=[look_up, Refund()])
task = Task(description="Answer the customer: {question}", expected_output="One sentence.", agent=clerk)
agent = Crew(agents=[clerk], tasks=[task])


def streamed(question):
    crew = agent.copy()
    crew.stream = True
    return crew.kickoff(inputs={"question": question})


FORMS = {
    "crew": lambda question: agent.kickoff(inputs={"question": question}),
    "awaited": lambda question: agent.copy().akickoff(inputs={"question": question}),
    "one agent": lambda question: clerk.copy().kickoff(question),
    "streamed": streamed,
}
