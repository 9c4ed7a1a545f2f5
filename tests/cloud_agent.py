"""An agent on the clouds' real SDKs, which know nothing of AgentLens. Case `cN` uses the Nth of `WAYS`.

Each way calls one tool and answers. Tests copy this file into a project.
"""

import json
import os
from functools import partial

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
CLAUDE = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
CLAUDE_TOOLS = {"max_tokens": 99, "tools": [{"name": "lookup", "input_schema": SCHEMA}]}


def bedrock():
    import boto3

    return boto3.client("bedrock-runtime", endpoint_url=os.environ["CLOUD"])


def converse(text, stream):
    client, messages = bedrock(), [{"role": "user", "content": [{"text": text}]}]
    tools = {"tools": [{"toolSpec": {"name": "lookup", "inputSchema": {"json": SCHEMA}}}]}

    def ask():
        options = {"modelId": "amazon.nova-lite-v1:0", "messages": messages, "toolConfig": tools}
        if not stream:
            block = client.converse(**options)["output"]["message"]["content"][-1]
            return block.get("text") or json.dumps(block["toolUse"]["input"])
        events = client.converse_stream(**options)["stream"]
        deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
        return "".join(delta.get("text") or delta.get("toolUse", {}).get("input", "") for delta in deltas)

    result = {"toolUseId": "call_1", "content": [{"text": f"found {json.loads(ask())['order']}"}]}
    messages.append({"role": "user", "content": [{"toolResult": result}]})
    return ask()


def claude_dialogue(text, ask):
    messages = [{"role": "user", "content": text}]
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": f"found {json.loads(ask(messages))['order']}"}
    return ask([*messages, {"role": "user", "content": [result]}])


def invoke(text, stream):
    def ask(messages):
        body = json.dumps({"anthropic_version": "bedrock-2023-05-31", "messages": messages, **CLAUDE_TOOLS})
        if not stream:
            block = json.load(bedrock().invoke_model(modelId=CLAUDE, body=body)["body"])["content"][0]
            return block.get("text") or json.dumps(block["input"])
        events = bedrock().invoke_model_with_response_stream(modelId=CLAUDE, body=body)["body"]
        deltas = [json.loads(event["chunk"]["bytes"]).get("delta", {}) for event in events]
        return "".join(delta.get("text") or delta.get("partial_json", "") for delta in deltas)

    return claude_dialogue(text, ask)


def claude(text, stream, on_vertex=False):
    import anthropic

    if on_vertex:
        client = anthropic.AnthropicVertex(
            base_url=os.environ["CLOUD"], region="global", project_id="shop", access_token="token"
        )
    else:
        client = anthropic.AnthropicBedrock(base_url=os.environ["CLOUD"])

    def ask(messages):
        options = {"model": "claude-haiku-4-5@20251001" if on_vertex else CLAUDE, "messages": messages, **CLAUDE_TOOLS}
        if stream:
            with client.messages.stream(**options) as events:
                block = events.get_final_message().content[0]
        else:
            block = client.messages.create(**options).content[0]
        return block.text if block.type == "text" else json.dumps(block.input)

    return claude_dialogue(text, ask)


def gemini_on_vertex(text, stream):
    from google import genai
    from google.oauth2.credentials import Credentials

    where = {"project": "shop", "location": "global", "http_options": {"base_url": os.environ["CLOUD"]}}
    client = genai.Client(vertexai=True, credentials=Credentials("token"), **where)

    def ask(contents):
        config = {"tools": [{"function_declarations": [{"name": "lookup"}]}]}
        options = {"model": "gemini-2.5-flash", "contents": contents, "config": config}
        models = client.models
        return list(models.generate_content_stream(**options))[-1] if stream else models.generate_content(**options)

    first = ask(text)
    found = {"is": f"found {first.function_calls[0].args['order']}"}
    result = genai.types.Part.from_function_response(name="lookup", response=found)
    return ask([text, first.candidates[0].content, genai.types.Content(role="user", parts=[result])]).text


def interactions(text, stream):
    from google import genai

    client = genai.Client(api_key="key", http_options={"base_url": os.environ["CLOUD"]})

    def ask(steps):
        tools = [{"type": "function", "name": "lookup", "parameters": SCHEMA}]
        answer = client.interactions.create(model="gemini-2.5-flash", input=steps, tools=tools, stream=stream)
        if not stream:
            return answer.output_text or json.dumps(answer.steps[0].arguments)
        deltas = [event.delta for event in answer if event.event_type == "step.delta"]
        return "".join(delta.text if delta.type == "text" else delta.arguments for delta in deltas)

    steps = [{"type": "user_input", "content": [{"type": "text", "text": text}]}]
    found = f"found {json.loads(ask(steps))['order']}"
    return ask([*steps, {"type": "function_result", "call_id": "call_1", "result": found}])


def native_ollama(text, stream):
    import ollama

    def ask(messages):
        tools = [{"type": "function", "function": {"name": "lookup"}}]
        answer = ollama.Client(os.environ["CLOUD"]).chat("qwen3:8b", messages, tools=tools, stream=stream)
        return (next(iter(list(answer))) if stream else answer).message

    messages = [{"role": "user", "content": text}]
    first = ask(messages)
    found = f"found {first.tool_calls[0].function.arguments['order']}"
    return ask([*messages, first, {"role": "tool", "content": found}]).content


def by_hand(text, stream):
    """On requests, or on urllib, with an address that no variable of ours holds."""
    import urllib.request

    import requests

    def ask(messages):
        url, body = f"{os.environ['CLOUD']}/v1/messages", {"model": "claude-haiku-4-5", "messages": messages}
        if stream:
            answer = requests.post(url, json=body | CLAUDE_TOOLS).json()
        else:
            answer = json.load(urllib.request.urlopen(url, json.dumps(body | CLAUDE_TOOLS).encode()))
        return answer["content"][0].get("text") or json.dumps(answer["content"][0]["input"])

    return claude_dialogue(text, ask)


SDKS = (
    converse,
    invoke,
    claude,
    partial(claude, on_vertex=True),
    gemini_on_vertex,
    interactions,
    native_ollama,
    by_hand,
)
WAYS = [partial(sdk, stream=stream) for sdk in SDKS for stream in (False, True)]


def run(text):
    return WAYS[int(text[1:])](text)
