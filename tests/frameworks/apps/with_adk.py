from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner
from google.genai import types
from shop import INSTRUCTIONS, pay_back, status_of


def lookup_order(order_id: str) -> str:
    """Look up the status of an order."""
    return status_of(order_id)


def refund(order_id: str) -> str:
    """Refund an order."""
    return pay_back(order_id)


orders = Agent(name="orders", model="gemini-2.5-flash", instruction=INSTRUCTIONS, tools=[lookup_order, refund])
root_agent = Agent(name="triage", model="gemini-2.5-flash", instruction="Pass each question on.", sub_agents=[orders])


async def events(question):
    runner = InMemoryRunner(root_agent)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")
    message = types.Content(role="user", parts=[types.Part(text=question)])
    return runner.run_async(user_id="u", session_id=session.id, new_message=message)


FORMS = {"events": events, "list": lambda question: InMemoryRunner(root_agent).run_debug(question, quiet=True)}
