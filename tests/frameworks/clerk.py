"""A loopback model that plays a shop's clerk in each framework's dialect, and keeps count of its tokens.

It looks an order up, and says what the tool told it. It quotes the number only when its instructions say so.
"""

import json
import re

from model_server import Model, sse

ASKED = re.compile(r"(where is|refund) order (\d+)|(and now)\?", re.IGNORECASE)
TOLD = re.compile(r"\b(shipped|delayed|unknown|lost|refunded|service unavailable|error occurred|has side effects)\b")


class Clerk(Model):
    def __init__(self):
        super().__init__()
        self.tokens = 0

    @property
    def env(self):
        return super().env | {"OPENAI_API_BASE": f"{self.url}/v1"}

    def answer(self, request):
        body = request.json | {"stream": request.json.get("stream") or "stream" in request.path}
        text, call = self._next_step(body)
        used, made = 100 + len(request.body) // 100, 7
        self.tokens += used + made
        speak = {"completions": self.chat, "responses": self.responses}.get(
            request.path.rpartition("/")[2], self.gemini
        )
        content = speak(body, text, call and call[1], used, made)
        # The plain model knows one tool and one id.
        names = {b'"lookup"': f'"{call and call[0]}"'.encode(), b'"call_1"': b'"call_%d"' % len(request.body)}

        def renamed(data):
            return re.sub(b"|".join(names), lambda found: names[found[0]], data)

        if hasattr(content, "__next__"):
            return 200, map(renamed, content), {"Content-Type": "text/event-stream"}
        return 200, renamed(json.dumps(content).encode())

    def responses(self, body, text, call, used, made):
        whole = super().responses(body | {"stream": False}, text, call, used, made)
        if not body["stream"]:
            return whole
        (item,) = whole["output"]
        place = {"output_index": 0, "item_id": item["id"], "content_index": 0}
        delta = {"type": "response.output_text.delta", "delta": text, "logprobs": []}
        if call:
            delta = {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
        empty = item | ({"arguments": ""} if call else {"content": []})
        events = [
            {"type": "response.created", "response": whole | {"output": [], "status": "in_progress", "usage": None}},
            {"type": "response.output_item.added", "output_index": 0, "item": empty},
            place | delta,
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": whole},
        ]
        return sse((event | {"sequence_number": number} for number, event in enumerate(events)), named=True)

    def _next_step(self, body):
        whole, offered = json.dumps(body), re.findall(r'"name": "(\w+)"', json.dumps(body.get("tools")))
        dialogue = json.dumps(body.get("messages") or body.get("contents") or body["input"]).replace("\\n", " ")
        questions = list(ASKED.finditer(dialogue))
        if "lookup_order" not in offered and (colleague := next((it for it in offered if "transfer_to" in it), None)):
            return "", (colleague, {"agent_name": "orders"} if colleague == "transfer_to_agent" else {"why": "orders"})
        orders = [found[2] for found in questions if found[2]]
        last = questions[-1] if questions else None
        # Some frameworks repeat the question after the tool's result.
        first = next((found for found in questions if found[0] == last[0]), None)
        told = TOLD.findall(dialogue[first.end() :]) if first else []
        has_called = first and re.search(r"order_id\W+\d", dialogue[first.end() :])
        if orders and not has_called:
            name = "refund" if last[0].lower().startswith("refund") else "lookup_order"
            return _in_dialect(whole, offered, name, {"order_id": orders[-1]})
        subject = f"Order {orders[-1]}" if orders and "Always quote the order number" in whole else "It"
        return _in_dialect(whole, offered, None, f"{subject} is {told[0] if told else 'not known'}.")


def _in_dialect(request, offered, tool, given):
    """`given` is the tool's arguments, or without a tool the reply."""
    if "[[ ## next_thought ## ]]" in request and not offered:
        call = {"name": tool, "args": given} if tool else {"name": "submit", "args": {"answer": given}}
        fields = {"next_thought": "Go on.", "tool_calls": json.dumps({"tool_calls": [call]}), "completed": ""}
        return "\n\n".join(f"[[ ## {name} ## ]]\n{value}" for name, value in fields.items()), None
    if "<code>" in request:
        code = f"print({tool}(order_id={given['order_id']!r}))" if tool else f"final_answer({given!r})"
        return f"Thought: Go on.\n<code>\n{code}\n</code>", None
    if tool:
        return "", (tool, given)
    ending = next((name for name in offered if name in ("final_answer", "final_result", "submit")), None)
    return ("", (ending, {"answer": given})) if ending else (given, None)
