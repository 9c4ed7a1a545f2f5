"""An agent that tells AgentLens nothing, and returns only text."""

from openai import OpenAI


def run(request):
    client, messages = OpenAI(), [{"role": "user", "content": request}]
    while True:
        reply = client.chat.completions.create(model="gpt-5-mini", messages=messages).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages += [reply, *({"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in reply.tool_calls)]
