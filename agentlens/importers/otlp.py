"""Trials as OpenTelemetry traces, in the GenAI semantic conventions."""

import logging
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.records import Experiment, ModelCall, Trial
from agentlens.core.values import as_text

try:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from opentelemetry.sdk.trace.sampling import ALWAYS_ON
    from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context
except ImportError:
    raise UsageError("Sending traces needs OpenTelemetry: install AgentLens with its `otlp` extra.") from None

_TRIALS_PER_REQUEST = 50
_PROVIDERS = {"anthropic": "anthropic", "gemini": "gcp.gemini"}


def send_traces(experiment: Experiment, trials: Iterable[Trial], url: str) -> int:
    """Headers, such as a key, come from OTEL_EXPORTER_OTLP_HEADERS. Returns the number of traces."""
    if not url.startswith(("http://", "https://")):
        raise UsageError("--otlp takes an address, such as http://localhost:4318.")
    logging.getLogger("opentelemetry").setLevel(logging.ERROR)
    exporter, made = OTLPSpanExporter(url.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"), InMemorySpanExporter()
    provider = TracerProvider(ALWAYS_ON, Resource.create({"service.name": experiment.suite}))
    provider.add_span_processor(SimpleSpanProcessor(made))
    tracer, count = provider.get_tracer("agentlens"), 0

    def flush() -> None:
        if (spans := made.get_finished_spans()) and exporter.export(spans) is not SpanExportResult.SUCCESS:
            raise NoVerdict("The collector did not take the traces. Check --otlp and OTEL_EXPORTER_OTLP_HEADERS.")
        made.clear()

    for count, trial in enumerate(trials, 1):
        _trace(tracer, experiment, trial)
        if count % _TRIALS_PER_REQUEST == 0:
            flush()
    flush()
    return count


def _trace(tracer: Tracer, experiment: Experiment, trial: Trial) -> None:
    """Only durations are stored, so spans are laid end to end from the experiment's start."""
    trace, start = trial.trace, int(datetime.fromisoformat(experiment.created_at).timestamp()) * 10**9
    now = start

    def span(
        parent: Span | None, operation: str, name: str, attributes: dict[str, Any], kind: SpanKind = SpanKind.INTERNAL
    ) -> Span:
        known = {key: value for key, value in attributes.items() if value is not None} | {
            "gen_ai.operation.name": operation
        }
        return tracer.start_span(
            f"{operation} {name}", set_span_in_context(parent) if parent else None, kind, known, start_time=now
        )

    root = span(
        None,
        "invoke_agent",
        experiment.suite,
        {
            "gen_ai.agent.name": experiment.suite,
            "gen_ai.input.messages": as_text([_message("user", trial.input)]),
            "gen_ai.output.messages": as_text([_message("assistant", trace.output) | {"finish_reason": "stop"}]),
            "agentlens.experiment": experiment.name,
            "agentlens.case": trial.case,
            "agentlens.repetition": trial.repetition,
            "agentlens.passed": trial.passed,
            "agentlens.cost_usd": trace.cost_usd,
            "vcs.ref.head.revision": experiment.commit,
        },
    )
    agents: dict[int | None, Span] = {}
    for place, agent in enumerate(trace.agents):
        agents[place] = span(
            agents.get(agent.parent, root), "invoke_agent", agent.name, {"gen_ai.agent.name": agent.name}
        )
    tools = list(trace.tool_calls)
    for call in (*trace.model_calls, None):
        if call:
            made = span(
                root, "embeddings" if call.api == "embeddings" else "chat", call.model, _of_model(call), SpanKind.CLIENT
            )
            made.end(now := now + int(call.latency_ms * 1e6))
        asked = len(call.tools) if call else len(tools)
        for tool in tools[:asked]:
            details = {
                "gen_ai.tool.call.arguments": as_text(tool.arguments),
                "gen_ai.tool.call.result": as_text(tool.result),
            }
            made = span(
                agents.get(tool.agent, root), "execute_tool", tool.name, {"gen_ai.tool.name": tool.name, **details}
            )
            _end(made, tool.error, now := now + 1000)
        del tools[:asked]
    now = max(now, start + int((trace.latency_ms or 0) * 1e6))
    for score in trial.scores:
        verdict = {"name": score.name, "score.label": "pass" if score.passed else "fail", "explanation": score.reason}
        attributes = {f"gen_ai.evaluation.{key}": value for key, value in verdict.items()}
        root.add_event("gen_ai.evaluation.result", {**attributes, "gen_ai.evaluation.score.value": score.value}, now)
    for each in agents.values():
        each.end(now)
    _end(root, trace.error or trace.fault, now)


def _end(span: Span, error: str | None, when: int) -> None:
    if error:
        span.set_status(StatusCode.ERROR, error)
    span.end(when)


def _message(role: str, content: Any) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": as_text(content)}]}


def _of_model(call: ModelCall) -> dict[str, Any]:
    sent = (each if isinstance(each, dict) else {"content": each} for each in call.messages)
    return {
        "gen_ai.provider.name": _PROVIDERS.get(call.api, "openai"),
        "gen_ai.request.model": call.model,
        "gen_ai.response.model": call.model,
        "gen_ai.response.finish_reasons": [call.finish] if call.finish else None,
        "gen_ai.usage.input_tokens": call.input_tokens,
        "gen_ai.usage.output_tokens": call.output_tokens,
        "gen_ai.input.messages": as_text(
            [_message(each.get("role", "tool"), each.get("content") or each) for each in sent]
        ),
        "gen_ai.output.messages": as_text(
            [_message("assistant", call.text) | {"finish_reason": call.finish or "stop"}]
        ),
    }
