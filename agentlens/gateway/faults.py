"""A case's faults, applied at the gateway: for agents whose tools AgentLens cannot reach."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from agentlens.core.values import as_text
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.http import Request
from agentlens.gateway.wire import MALFORMED
from agentlens.gateway.wire.base import parsed_arguments
from agentlens.suite.model import Fault
from agentlens.worker.faults import ERRORS, altered


def with_faulty_results(request: Request, log: CallLog) -> Request:
    """The model gets the altered tool results; the agent's own code has already seen the real ones."""
    faults = {fault.tool: fault for fault in log.faults if fault.at_gateway}
    if not (faults and request.wire):
        return request
    data, names = copy.deepcopy(request.data), {tool.id: tool.name for tool in log.tools}
    with suppress(*MALFORMED):
        for call, holder, key in request.wire.tool_results(data):
            if fault := faults.get(names.get(call)):
                holder[key] = _result(fault, holder.get(key))
    return replace(request, body=msgspec.json.encode(data))


def _result(fault: Fault, result: Any) -> Any:
    if fault.kind in ERRORS:
        changed: Any = {"error": ERRORS[fault.kind][1]}
    else:
        changed = altered(msgspec.structs.asdict(fault), parsed_arguments(result))
    if isinstance(result, dict):  # Gemini's results are objects; the other APIs' are text.
        return changed if isinstance(changed, dict) else {"result": changed}
    return as_text(changed)


def strikes(kind: str, log: CallLog) -> bool:
    """A fault of the model's API hits the trial's first call that it can."""
    if kind in log.struck or not any(fault.kind == kind for fault in log.faults):
        return False
    log.struck.add(kind)
    return True
