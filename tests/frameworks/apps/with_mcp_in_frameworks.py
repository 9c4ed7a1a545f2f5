import os

import agents
import pydantic_ai
from agents.mcp import MCPServerStreamableHttp
from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner
from google.adk.tools.mcp_tool import McpToolset, StreamableHTTPConnectionParams
from pydantic_ai.mcp import MCPToolset
from shop import INSTRUCTIONS

URL = os.environ["ORDERS_URL"]


async def openai_agents(question):
    async with MCPServerStreamableHttp({"url": URL}) as server:
        return await agents.Runner.run(
            agents.Agent("Orders", instructions=INSTRUCTIONS, mcp_servers=[server]), question
        )


def pydantic(question):
    return pydantic_ai.Agent("openai:gpt-4.1-mini", instructions=INSTRUCTIONS, toolsets=[MCPToolset(URL)]).run(question)


def adk(question):
    tools = [McpToolset(connection_params=StreamableHTTPConnectionParams(url=URL))]
    agent = Agent(name="orders", model="gemini-2.5-flash", instruction=INSTRUCTIONS, tools=tools)
    return InMemoryRunner(agent).run_debug(question, quiet=True)


FORMS = {"openai_agents": openai_agents, "pydantic_ai": pydantic, "adk": adk}
