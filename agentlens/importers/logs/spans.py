"""The spans of OpenTelemetry and the observations of Langfuse, in any of their exports, as spans of one shape."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from agentlens.core.messages import is_parts
from agentlens.importers.logs.conversations import Call, dialogue_in, parsed

Fields = Mapping[str, Any]

_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_NAMESPACES = ("llm", "tool", "input", "output", "openinference", "openinference.span")
_SCALARS = ("stringValue", "boolValue", "doubleValue", "bytesValue")
_ERROR_STATUSES = (2, "ERROR", "STATUS_CODE_ERROR")
_MODEL_KINDS = ("llm", "generation", "chat", "text_completion", "generate_content")
_TOOL_KINDS = ("tool", "execute_tool")
_KINDS = ("langfuse.observation.type", "openinference.span.kind", "traceloop.span.kind", "gen_ai.operation.name")
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
_INPUTS = ("langfuse.observation.input", "langfuse.trace.input", "input.value", "traceloop.entity.input")
_OUTPUTS = (
    "gen_ai.tool.call.result",
    "langfuse.observation.output",
    "output.value",
    "traceloop.entity.output",
    "tool_response",
    "gcp.vertex.agent.tool_response",
)


class Span(Struct):
    trace: str
    id: str
    start: str
    """Sorts as the times do, within one export."""
    is_root: bool = False
    input: Any = None
    """Of the agent, or of a step of it."""
    messages: list[Any] = []
    """Those that a model was sent, and then its reply."""
    call: Call | None = None


def spans_in(record: Any) -> list[Span] | None:
    """None for a record that is not part of a trace."""
    if not isinstance(record, dict):
        return None
    if resources := _first(record, "resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs"):
        scopes = (each for resource in resources for each in _first(resource, *_SCOPES) or ())
        return [
            _from_otel(each) for scope in scopes for each in _first(scope, "spans", "logRecords", "log_records") or ()
        ]
    if isinstance(trace := record.get("trace", record), dict) and "observations" in record.keys() | trace.keys():
        # A list of traces names its observations only by their ids.
        observations = [each for each in _first({**trace, **record}, "observations") or () if isinstance(each, dict)]
        return [_langfuse_trace(trace), *(_from_langfuse(each, str(trace.get("id"))) for each in observations)]
    trace_id = _trace_id(record)
    if trace_id and any(key.startswith("attributes") for key in record):
        return [_from_otel(record)]
    if trace_id and "type" in record and _first(record, "startTime", "start_time"):
        return [_from_langfuse(record, trace_id)]
    if {"id", "timestamp", "input", "output"} <= record.keys() and _first(
        record, "projectId", "project_id", "htmlPath"
    ):
        return [_langfuse_trace(record)]
    return None


def _first(fields: Fields, *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) not in (None, "")), None)


def _context(span: Fields) -> Fields:
    return {**span, **context} if isinstance(context := span.get("context"), dict) else span


def _trace_id(span: Fields) -> str:
    return str(_first(_context(span), "traceId", "trace_id", "context.trace_id") or "")


def _langfuse_trace(trace: Fields) -> Span:
    return Span(str(trace.get("id")), "", "", is_root=True, input=parsed(trace.get("input"), '[{"'))


def _from_langfuse(observation: Fields, trace: str) -> Span:
    attributes = {f"langfuse.observation.{key}": observation.get(key) for key in ("type", "input", "output", "level")}
    attributes["langfuse.observation.status_message"] = _first(observation, "statusMessage", "status_message")
    span = {
        "traceId": trace,
        "spanId": observation.get("id"),
        "parentSpanId": _first(observation, "parentObservationId", "parent_observation_id"),
        "start_time": _first(observation, "startTime", "start_time"),
    }
    return _from_otel({**span, "name": observation.get("name"), "attributes": attributes})


def _value(value: Any) -> Any:
    """OTLP wraps each value in a mapping that names its type."""
    if not isinstance(value, dict) or len(value) != 1:
        return value
    ((kind, inner),) = value.items()
    if kind == "arrayValue":
        return [_value(each) for each in inner.get("values", ())]
    if kind == "kvlistValue":
        return _pairs(inner.get("values", []))
    return int(inner) if kind == "intValue" else inner if kind in _SCALARS else value


def _pairs(given: Any) -> dict[str, Any]:
    return {each["key"]: _value(each.get("value")) for each in given} if isinstance(given, list) else dict(given or {})


def _attributes(holder: Fields) -> dict[str, Any]:
    """By their dotted names. Phoenix nests them, or makes each a column."""
    found = _pairs(parsed(holder.get("attributes")))
    found |= {key.removeprefix("attributes."): it for key, it in holder.items() if key.startswith("attributes.")}
    while nested := [key for key in _NAMESPACES if isinstance(found.get(key), dict)]:
        for key in nested:
            found |= {f"{key}.{name}": value for name, value in found.pop(key).items()}
    return found


def _from_otel(fields: Fields) -> Span:
    attributes = _attributes(fields)
    start = _first(fields, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
    span_id = _first(_context(fields), "spanId", "span_id", "context.span_id")
    span = Span(_trace_id(fields), str(span_id or ""), str(start or ""))
    if start is None:  # A log record, which belongs to the span of that id.
        span.start = str(
            _first(fields, "timeUnixNano", "observedTimeUnixNano", "timestamp", "observed_timestamp") or ""
        )
        span.messages = list(_event_messages(fields))
        return span
    span.is_root = not _first(fields, "parentSpanId", "parent_span_id", "parent_id", "parentId")
    kind = str(_first(attributes, *_KINDS) or fields.get("span_kind") or "").lower()
    if kind in _TOOL_KINDS or "gen_ai.tool.name" in attributes:
        span.call = _tool_call(fields, attributes)
        return span
    span.input = parsed(_first(attributes, *_INPUTS), '[{"')
    events = (message for event in fields.get("events") or () for message in _event_messages(event))
    span.messages = _messages(attributes) or list(events)
    if kind in _MODEL_KINDS:
        if not span.messages:
            sent = dialogue_in(span.input) or ([span.input] if isinstance(span.input, str) else [])
            span.messages = sent and [*sent, *_reply(parsed(_first(attributes, *_OUTPUTS)))]
        span.input = None
    return span


def _reply(output: Any) -> list[Any]:
    if isinstance(output, dict) and isinstance(output.get("choices"), list):
        return [choice.get("message") for choice in output["choices"][:1]]
    return [output] if isinstance(output, dict) and "role" in output else output if isinstance(output, list) else []


def _tool_call(span: Fields, attributes: Fields) -> Call:
    name = _first(attributes, *_TOOL_NAMES) or str(span.get("name")).removeprefix("execute_tool ")
    status = span["status"] if isinstance(span.get("status"), dict) else {}
    codes = (status.get("code"), status.get("status_code"), span.get("status_code"))
    if any(code in _ERROR_STATUSES for code in (*codes, attributes.get("langfuse.observation.level"))):
        about = {**span, **status, **attributes}
        texts = ("langfuse.observation.status_message", "message", "description", "status_message", "error.type")
        return {"name": str(name), "error": str(_first(about, *texts) or "the tool failed")}
    result = next((attributes[key] for key in _OUTPUTS if attributes.get(key) is not None), None)
    if isinstance(message := parsed(result), dict):  # LangChain logs the message that it makes of a result.
        inner = _first(message, "data", "kwargs") if "type" in message else None
        message = inner if isinstance(inner, dict) else message
        result = message["content"] if {"content", "tool_call_id"} <= message.keys() else result
    return {"name": str(name), **({} if result is None else {"result": result})}


def _messages(attributes: Fields) -> list[Any]:
    for sent, replied in (
        ("gen_ai.input.messages", "gen_ai.output.messages"),
        ("gen_ai.prompt", "gen_ai.completion"),
        ("llm.input_messages", "llm.output_messages"),
    ):
        if messages := _listed(attributes, sent, "user"):
            return [*messages, *_listed(attributes, replied, "assistant")]
    return []


def _listed(attributes: Fields, name: str, role: str) -> list[Any]:
    """A list of messages that is one attribute, or an attribute for each field, as in `gen_ai.prompt.0.role`."""
    whole = parsed(attributes.get(name))
    if isinstance(whole, str):
        return [{"role": role, "content": whole}]
    if whole is None:
        whole = _nested({key[len(name) + 1 :]: it for key, it in attributes.items() if key.startswith(f"{name}.")})
    whole = dialogue_in(whole) if isinstance(whole, dict) else whole
    return [_message(each, role) for each in whole or ()]


def _nested(dotted: Fields) -> Any:
    parts: dict[str, Any] = {}
    groups: dict[str, dict[str, Any]] = {}
    for key, value in dotted.items():
        head, dot, rest = key.partition(".")
        (groups.setdefault(head, {}) if dot else parts)[rest or head] = value
    parts |= {head: _nested(group) for head, group in groups.items()}
    return [parts[key] for key in sorted(parts, key=int)] if all(map(str.isdecimal, parts)) else parts


def _unwrapped(item: Any, wrapper: str) -> Any:
    """OpenInference puts each item under the name of its kind."""
    item = _nested(item) if isinstance(item, dict) and item else item
    return item.get(wrapper, item) if isinstance(item, dict) else item


def _message(given: Any, role: str) -> Any:
    message = _unwrapped(given, "message")
    if not isinstance(message, dict) or "parts" in message:
        return message
    parts = [_unwrapped(each, "message_content") for each in message.get("contents") or ()]
    content = parsed(message.get("content"), "[")
    return {
        "role": message.get("role", role),
        "content": parts or (content if is_parts(content) else message.get("content")),
        "tool_calls": [_unwrapped(call, "tool_call") for call in message.get("tool_calls") or ()],
        "tool_call_id": _first(message, "tool_call_id", "id"),
    }


def _event_messages(event: Fields) -> Iterator[Any]:
    """Until 2025, the conventions made an event of each message."""
    attributes = _attributes(event)
    name = str(_first({**attributes, **event}, "eventName", "event_name", "event.name", "name"))
    body = parsed(_value(event.get("body")) or attributes.get("gen_ai.event.content")) or attributes
    if name == "gen_ai.choice":
        yield _message({"tool_calls": body.get("tool_calls"), **(parsed(body.get("message")) or {})}, "assistant")
    elif name.startswith("gen_ai.") and name.endswith(".message"):
        yield _message(body, name.split(".")[1])
    elif name == "gen_ai.content.completion":
        yield from _listed(attributes, "gen_ai.completion", "assistant")
    else:
        yield from _messages(attributes)
