import json
import os
import sys

from mcp import Client, StdioServerParameters
from openai import AsyncOpenAI
from shop import INSTRUCTIONS

SERVER = os.environ.get("ORDERS_URL") or StdioServerParameters(command=sys.executable, args=["mcp_server.py"])


async def agent(question):
    asked = question if isinstance(question, list) else [{"role": "user", "content": question}]
    messages = [{"role": "system", "content": INSTRUCTIONS}, *asked]
    async with Client(SERVER) as orders, AsyncOpenAI() as model:
        listed = (await orders.list_tools()).tools
        tools = [{"type": "function", "function": {"name": it.name, "parameters": it.input_schema}} for it in listed]
        while True:
            answer = await model.chat.completions.create(model="gpt-4.1-mini", messages=messages, tools=tools)
            messages.append(message := answer.choices[0].message)
            if not message.tool_calls:
                return answer
            for call in message.tool_calls:
                result = await orders.call_tool(call.function.name, json.loads(call.function.arguments))
                messages.append(
                    {"role": "tool", "tool_call_id": call.id, "content": result.structured_content["result"]}
                )
