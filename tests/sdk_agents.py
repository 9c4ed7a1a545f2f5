"""Agents on the real SDKs, which know nothing of AgentLens. Each calls one tool and answers."""

SCHEMA = 'SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}\n'

OPENAI = """
import json, openai
client = openai.OpenAI()
def run(text):
    messages, tools = [{"role": "user", "content": text}], [{"type": "function", "function": {"name": "lookup", "parameters": SCHEMA}}]
    call = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=tools).choices[0].message
    order = json.loads(call.tool_calls[0].function.arguments)["order"]
    messages += [call.model_dump(exclude_none=True), {"role": "tool", "tool_call_id": "call_1", "content": f"found {order}"}]
    return client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=tools).choices[0].message.content
"""

OPENAI_STREAM = """
import json, openai, os
client = openai.AsyncOpenAI(base_url=os.environ["OWN_ADDRESS"])
async def ask(messages):
    tools = [{"type": "function", "function": {"name": "lookup", "parameters": SCHEMA}}]
    stream = await client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=tools, stream=True)
    deltas = [chunk.choices[0].delta async for chunk in stream]
    return "".join(d.tool_calls[0].function.arguments if d.tool_calls else d.content or "" for d in deltas)
async def run(text):
    messages = [{"role": "user", "content": text}]
    order = json.loads(await ask(messages))["order"]
    return await ask([*messages, {"role": "tool", "tool_call_id": "call_1", "content": f"found {order}"}])
"""

ANTHROPIC = """
import anthropic
client = anthropic.Anthropic()
def run(text):
    options = dict(model="claude-haiku-4-5", max_tokens=99, tools=[{"name": "lookup", "input_schema": SCHEMA}])
    messages = [{"role": "user", "content": text}]
    with client.messages.stream(messages=messages, **options) as stream:
        call = stream.get_final_message().content[0]
    result = {"type": "tool_result", "tool_use_id": call.id, "content": f"found {call.input['order']}"}
    return client.messages.create(messages=[*messages, {"role": "user", "content": [result]}], **options).content[0].text
"""

AGENTS_SDK = """
import agents
agents.set_tracing_disabled(True)
@agents.function_tool
def lookup(order: str) -> str:
    return f"found {order}"
support = agents.Agent(name="support", model="gpt-4o-mini", tools=[lookup])
async def run(text):
    if int(text[1:]) % 2:
        return (await agents.Runner.run(support, text)).final_output
    streamed = agents.Runner.run_streamed(support, text)
    async for _ in streamed.stream_events():
        pass
    return streamed.final_output
"""

GEMINI = """
from google import genai
client = genai.Client()
async def run(text):
    options = dict(model="gemini-2.5-flash", config={"tools": [{"function_declarations": [{"name": "lookup"}]}]})
    (first,) = [chunk async for chunk in await client.aio.models.generate_content_stream(contents=text, **options)]
    result = genai.types.Part.from_function_response(name="lookup", response={"is": f"found {text}"})
    contents = [text, first.candidates[0].content, genai.types.Content(role="user", parts=[result])]
    return (await client.aio.models.generate_content(contents=contents, **options)).text
"""

URLLIB = """
import json, os, urllib.request
def ask(messages):
    body = json.dumps({"model": "gpt-4o-mini", "messages": messages, "tools": [{}]}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as response:
        return json.load(response)["choices"][0]["message"]["content"]
def run(text):
    ask(messages := [{"role": "user", "content": text}])
    return ask([*messages, {"role": "tool", "tool_call_id": "call_1", "content": f"found {text}"}])
"""

NODE = """
const ask = async (messages) => {
  const body = JSON.stringify({ model: "gpt-4o-mini", messages, tools: [{}] });
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body });
  return (await response.json()).choices[0].message;
};
const messages = [{ role: "user", content: (await import("node:fs")).readFileSync(0, "utf8") }];
const { order } = JSON.parse((await ask(messages)).tool_calls[0].function.arguments);
console.log((await ask([...messages, { role: "tool", tool_call_id: "call_1", content: `found ${order}` }])).content);
"""

PYTHON = {
    name: SCHEMA + code
    for name, code in {
        "openai": OPENAI,
        "openai stream": OPENAI_STREAM,
        "anthropic": ANTHROPIC,
        "agents sdk": AGENTS_SDK,
        "gemini": GEMINI,
        "urllib": URLLIB,
    }.items()
}

# Each framework hands the tool a context, which holds more than the model may see.
CONTEXT_TOOLS = {
    "pydantic-ai": """
import pydantic_ai
support = pydantic_ai.Agent("openai-chat:gpt-4o-mini", deps_type=dict)
@support.tool
def lookup(ctx: pydantic_ai.RunContext[dict], order: str) -> str:
    return f"found {order}"
async def run(text):
    return (await support.run(text, deps={"token": "private words"})).output
""",
    "agents": """
import agents
agents.set_tracing_disabled(True)
@agents.function_tool
def lookup(ctx: agents.RunContextWrapper[dict], order: str) -> str:
    return f"found {order}"
support = agents.Agent(name="support", model="gpt-4o-mini", tools=[lookup])
async def run(text):
    return (await agents.Runner.run(support, text, context={"token": "private words"})).final_output
""",
    "langchain": """
from typing import Annotated
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, tool
@tool(description="Finds an order.")
def lookup(order: str, config: RunnableConfig, user: Annotated[str, InjectedToolArg]) -> str:
    return f"found {order}"
def run(text):
    return lookup.invoke({"order": text, "user": "private words"}, {"configurable": {"token": "private words"}})
""",
}
