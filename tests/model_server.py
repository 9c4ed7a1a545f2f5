"""A loopback model that speaks OpenAI Chat and Responses, Anthropic Messages and Gemini, streamed or not.

By default it answers the last user message in capitals. Offered tools, it first calls `lookup` with that message.
Case `c7` then uses 107 input and 8 output tokens a call, so that a call in the wrong trial shows.
"""

import json
import re
import time

from servers import Server


def sse(events, named=False, done=False):
    for event in events:
        yield (f"event: {event['type']}\n" if named else "").encode() + f"data: {json.dumps(event)}\n\n".encode()
    if done:
        yield b"data: [DONE]\n\n"


def thirds(text):
    return text[:3], text[3:9], text[9:]


def texts(value):
    if isinstance(value, str):
        return value
    parts = (
        value if isinstance(value, list) else [value.get("content") or value.get("parts") or value.get("text") or ""]
    )
    return "".join(map(texts, parts))


class Model(Server):
    def __init__(self, reply=lambda text, request: text.upper(), delay=0, host="127.0.0.1"):
        super().__init__(host)
        self.reply, self.delay = reply, delay
        self.trouble = lambda request: None
        self.finish = None

    @property
    def env(self):
        keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "key-for-the-loopback-model")
        return keys | {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
        }

    def answer(self, request):
        if response := self.trouble(request):
            return response
        time.sleep(self.delay)
        body = request.json
        messages = body.get("messages") or body.get("contents") or body["input"]
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        users = [texts(message) for message in messages if message.get("role", "") == "user"]
        asked = users[0] if body.get("tools") else users[-1]
        number = int((re.findall(r"c(\d+)", asked) or [0])[0])
        is_first = not re.search(rb"tool_call_id|function_call_output|tool_result|functionResponse", request.body)
        call = {"order": asked} if body.get("tools") and is_first else None
        text = "" if call else self.reply(asked, body)
        speak = next(
            method
            for ending, method in (
                ("completions", self.chat),
                ("responses", self.responses),
                ("Content", self.gemini),
                ("", self.anthropic),
            )
            if request.path.endswith(ending)
        )
        content = speak(
            body | {"stream": body.get("stream") or "stream" in request.path}, text, call, 100 + number, 1 + number
        )
        return 200, content, {"Content-Type": "text/event-stream"} if hasattr(content, "__next__") else {}

    def chat(self, body, text, call, used, made):
        head = {"id": "1", "created": 1, "model": body["model"], "object": "chat.completion"}
        usage = {"prompt_tokens": used, "completion_tokens": made, "total_tokens": used + made}
        finish = self.finish or ("tool_calls" if call else "stop")
        tool = {"id": "call_1", "type": "function", "function": {"name": "lookup", "arguments": json.dumps(call)}}
        if not body["stream"]:
            message = {"role": "assistant", "content": text, "tool_calls": [tool] if call else None}
            return head | {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
        deltas = [{"role": "assistant"}, *({"content": piece} for piece in thirds(text))]
        if call:
            deltas.append({"tool_calls": [tool | {"index": 0, "function": {"name": "lookup", "arguments": ""}}]})
            deltas += [
                {"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in thirds(json.dumps(call))
            ]
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
        events += [{"choices": [], "usage": usage}] * bool(body.get("stream_options"))
        return sse((head | {"object": "chat.completion.chunk"} | event for event in events), done=True)

    def responses(self, body, text, call, used, made):
        item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
        item["content"] = [{"type": "output_text", "text": text, "annotations": []}]
        if call:
            item = {
                "type": "function_call",
                "id": "f",
                "call_id": "call_1",
                "name": "lookup",
                "arguments": json.dumps(call),
            }
        usage = {"input_tokens": used, "output_tokens": made, "total_tokens": used + made}
        usage |= {
            "input_tokens_details": {"cached_tokens": 50, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        response = {"id": "r", "object": "response", "created_at": 1, "model": body["model"], "status": "completed"}
        response |= {"output": [item], "usage": usage}
        events = [
            {"type": "response.created", "response": response | {"output": []}},
            {"type": "response.completed", "response": response},
        ]
        return sse(events, named=True) if body["stream"] else response

    def anthropic(self, body, text, call, used, made):
        block = (
            {"type": "tool_use", "id": "call_1", "name": "lookup", "input": call}
            if call
            else {"type": "text", "text": text}
        )
        usage = {"input_tokens": used - 30, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 10}
        ending = {"stop_reason": self.finish or ("tool_use" if call else "end_turn")}
        message = {"id": "m", "type": "message", "role": "assistant", "model": body.get("model", "claude")}
        if not body["stream"]:
            return message | ending | {"content": [block], "usage": usage | {"output_tokens": made}}
        kind, key, empty = (
            ("input_json_delta", "partial_json", {"input": {}}) if call else ("text_delta", "text", {"text": ""})
        )
        pieces = thirds(json.dumps(call) if call else text)
        events = [
            {"type": "message_start", "message": message | {"content": [], "usage": usage | {"output_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": block | empty},
            *({"type": "content_block_delta", "index": 0, "delta": {"type": kind, key: piece}} for piece in pieces),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": {"output_tokens": made}},
            {"type": "message_stop"},
        ]
        return sse(events, named=True)

    def gemini(self, body, text, call, used, made):
        part = {"functionCall": {"name": "lookup", "args": call}} if call else {"text": text}
        answer = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
        answer["usageMetadata"] = {"promptTokenCount": used, "candidatesTokenCount": made - 1, "thoughtsTokenCount": 1}
        return sse([answer]) if body["stream"] else answer
