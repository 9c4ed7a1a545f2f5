from agents import Agent, Runner, function_tool
from shop import INSTRUCTIONS, pay_back, status_of


@function_tool
def lookup_order(order_id: str) -> str:
    """Look up the status of an order."""
    return status_of(order_id)


@function_tool
def refund(order_id: str) -> str:
    """Refund an order."""
    return pay_back(order_id)


orders = Agent(name="Orders", instructions=INSTRUCTIONS, tools=[lookup_order, refund])
agent = Agent(name="Triage", instructions="Pass each question to the right colleague.", handoffs=[orders])


async def streamed(question):
    return Runner.run_streamed(agent, question)


async def events(question):
    return Runner.run_streamed(agent, question).stream_events()


async def transcript(question):
    result = await Runner.run(agent, question)
    return {"output": result.final_output, "messages": result.to_input_list()}


FORMS = {
    "result": lambda question: Runner.run(agent, question),
    "sync result": lambda question: Runner.run_sync(agent, question),
    "streamed": streamed,
    "events": events,
    "transcript": transcript,
}
