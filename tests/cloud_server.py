"""A loopback model that also speaks Bedrock, Vertex, Ollama and Gemini's Interactions, and checks AWS signatures.

Every answer is held to the provider's own types before it is sent. It behaves as `model_server.Model` does.
"""

import json
import re

import botocore.session
import ollama
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.validate import validate_parameters
from google.genai._gaos.types import interactions as steps
from model_server import Model, sse, thirds

from agentlens.gateway.wire import eventstream

KEYS = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "secret-of-the-loopback-model"}
BEDROCK = botocore.session.Session().get_service_model("bedrock-runtime")
FRAMES = {"Content-Type": eventstream.CONTENT_TYPE}
_EVENTS = {
    "interaction.created": steps.InteractionCreatedEvent,
    "step.start": steps.StepStart,
    "step.delta": steps.StepDelta,
    "step.stop": steps.StepStop,
    "interaction.completed": steps.InteractionCompletedEvent,
}


def is_well_signed(request):
    """By botocore's own reckoning, from the bytes that arrived."""
    pattern = r"\d+/(.+)/(.+)/aws4_request, SignedHeaders=(.+), Signature=(.+)"
    region, service, names, signature = re.search(pattern, request.headers["Authorization"]).groups()
    headers = {name: request.headers[name] for name in names.split(";")}
    arrived = AWSRequest(request.method, f"http://{request.headers['Host']}{request.path}", headers, request.body)
    arrived.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials(*KEYS.values()), service, region)
    return signer.signature(signer.string_to_sign(arrived, signer.canonical_request(arrived)), arrived) == signature


class Cloud(Model):
    @property
    def env(self):
        aws = {"AWS_REGION": "us-east-1", "AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
        return KEYS | aws | {"CLOUD": self.url}

    def answer(self, request):
        if response := self.trouble(request):
            return response
        if request.headers.get("Authorization", "").startswith("AWS4") and not is_well_signed(request):
            return 403, {"message": "The request signature we calculated does not match"}
        own = {"converse": self.converse, "/api/": self.ollama, "/interactions": self.interactions}
        if speak := next((method for mark, method in own.items() if mark in request.path), None):
            asked = re.search(rb'"(c\d+)"', request.body + b'"c0"')[1].decode()
            is_first = b"lookup" in request.body and b"found" not in request.body
            number = int(asked[1:])
            return speak(request, asked.upper(), {"order": asked} if is_first else None, 100 + number, 1 + number)
        status, content, headers = super().answer(request)
        if request.path.endswith("-response-stream"):
            events = [{"chunk": json.loads(event.partition(b"data: ")[2])} for event in content]
            return status, iter(eventstream.encode([event]) for event in events), FRAMES
        return status, content, headers

    def converse(self, request, text, call, used, made):
        usage = {"inputTokens": used - 20, "cacheReadInputTokens": 20, "outputTokens": made, "totalTokens": used + made}
        ending, stop = {"usage": usage, "metrics": {"latencyMs": 1}}, {"stopReason": "tool_use" if call else "end_turn"}
        use = {"toolUseId": "call_1", "name": "lookup"}
        if request.path.endswith("converse"):
            thought = {"reasoningContent": {"reasoningText": {"text": "Hm."}}}
            content = [thought, {"toolUse": use | {"input": call}} if call else {"text": text}]
            response = {"output": {"message": {"role": "assistant", "content": content}}} | stop | ending
            validate_parameters(response, BEDROCK.operation_model("Converse").output_shape)
            return 200, response
        deltas = [
            {"toolUse": {"input": it}} if call else {"text": it} for it in thirds(json.dumps(call) if call else text)
        ]
        events = [
            {"messageStart": {"role": "assistant"}},
            {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"reasoningContent": {"text": "Hm."}}}},
            *[{"contentBlockStart": {"contentBlockIndex": 1, "start": {"toolUse": use}}}] * bool(call),
            *({"contentBlockDelta": {"contentBlockIndex": 1, "delta": delta}} for delta in deltas),
            {"contentBlockStop": {"contentBlockIndex": 1}},
            {"messageStop": stop},
            {"metadata": ending},
        ]
        for event in events:
            validate_parameters({"stream": event}, BEDROCK.operation_model("ConverseStream").output_shape)
        return 200, iter(eventstream.encode([event]) for event in events), FRAMES

    def ollama(self, request, text, call, used, made):
        said = {"tool_calls": [{"function": {"name": "lookup", "arguments": call}}]} if call else {"content": text}
        head, message = {"model": request.json["model"]}, {"role": "assistant", "content": "", "thinking": "Hm."} | said
        ending = {"done": True, "done_reason": "stop", "prompt_eval_count": used, "eval_count": made}
        lines = [head | {"message": message} | ending]
        if request.json.get("stream", True):
            lines = [head | {"message": message, "done": False}, head | {"message": {"role": "assistant"}} | ending]
        for line in lines:
            assert ollama.ChatResponse.model_validate(line).model_dump(exclude_none=True) == line
        if len(lines) == 1:
            return 200, lines[0]
        return 200, (json.dumps(line).encode() + b"\n" for line in lines), {"Content-Type": "application/x-ndjson"}

    def interactions(self, request, text, call, used, made):
        usage = {"total_input_tokens": used, "total_output_tokens": made - 1, "total_thought_tokens": 1}
        head = {"id": "i", "model": request.json["model"], "status": "requires_action" if call else "completed"}
        step = {"type": "function_call", "id": "call_1", "name": "lookup"} if call else {"type": "model_output"}
        if not request.json.get("stream"):
            whole = step | ({"arguments": call} if call else {"content": [{"type": "text", "text": text}]})
            response = head | {"steps": [whole], "usage": usage}
            assert steps.Interaction.model_validate(response).usage.total_thought_tokens == 1
            return 200, response
        kind, key = ("arguments_delta", "arguments") if call else ("text", "text")
        pieces = thirds(json.dumps(call) if call else text)
        events = [
            {"event_type": "interaction.created", "interaction": head | {"status": "in_progress"}},
            {"event_type": "step.start", "index": 0, "step": step | ({"arguments": {}} if call else {})},
            *({"event_type": "step.delta", "index": 0, "delta": {"type": kind, key: piece}} for piece in pieces),
            {"event_type": "step.stop", "index": 0},
            {"event_type": "interaction.completed", "interaction": head | {"usage": usage}},
        ]
        for event in events:
            assert "Unknown" not in repr(_EVENTS[event["event_type"]].model_validate(event))
        return 200, sse(events), {"Content-Type": "text/event-stream"}
