"""A case's faults, applied at the gateway: for agents whose tools AgentLens cannot reach."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from agentlens.models.http import Request
from agentlens.models.ledger import Ledger
from agentlens.models.wire import MALFORMED
from agentlens.models.wire.base import parsed_arguments
from agentlens.suite.model import Fault
from agentlens.values import as_text
from agentlens.worker.faults import ERRORS, altered


def with_faulty_results(request: Request, ledger: Ledger) -> Request:
    """The model gets the altered tool results; the agent's own code has already seen the real ones."""
    faults = {fault.tool: fault for fault in ledger.faults if fault.at_gateway}
    if not (faults and request.wire):
        return request
    data, names = copy.deepcopy(request.data), {tool.id: tool.name for tool in ledger.tools}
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


def strikes(kind: str, ledger: Ledger) -> bool:
    """A fault of the model's API hits the trial's first call that it can."""
    if kind in ledger.struck or not any(fault.kind == kind for fault in ledger.faults):
        return False
    ledger.struck.add(kind)
    return True
