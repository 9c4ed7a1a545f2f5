"""`generate`: a model grows a suite's cases into variations."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rapidfuzz import fuzz, process

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.core.values import as_text
from agentlens.explore.probe import message_in, with_message
from agentlens.explore.variations import KINDS
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.gateway import Gateway
from agentlens.gateway.providers import BadModel
from agentlens.runner.runner import open_gateway
from agentlens.sides.checkout import Checkout
from agentlens.suite.model import Case

TAG = "model-generated"
_ROLE = "You write test messages for an AI assistant. You never answer a message: you reply only with its new version."
_ALIKE = 92


@dataclass
class Generated:
    cases: list[dict[str, Any]] = field(default_factory=list)
    duplicates: int = 0
    failed: list[str] = field(default_factory=list)


def generate(suite: Path, kinds: Sequence[str], options: Options) -> Generated:
    checkout = Checkout(suite, options)
    model = options.model or checkout.suite.judge
    seeds = [case for case in checkout.cases if message_in(case.input) and TAG not in case.tags]
    if model is None or not seeds:
        raise UsageError("Name a model with --model." if seeds else "No case has a text to vary.")
    return asyncio.run(_generate(checkout, model, [(seed, kind) for seed in seeds for kind in kinds]))


async def _generate(checkout: Checkout, model: str, wanted: Sequence[tuple[Case, str]]) -> Generated:
    result, limit = Generated(), asyncio.Semaphore(checkout.suite.concurrency)
    async with open_gateway(checkout) as gateway:
        try:
            gateway.models.prepare(model)
        except BadModel as error:
            raise UsageError(str(error)) from None

        async def vary(seed: Case, kind: str) -> dict[str, Any] | None:
            async with limit:
                try:
                    return await _variation(gateway, model, seed, kind)
                except NoVerdict as error:
                    result.failed.append(checkout.secrets.hide(str(error)))
                    return None

        made = await asyncio.gather(*(vary(*each) for each in wanted))
    known, ids = [_essence(case.input) for case in checkout.suite.cases], {case.id for case in checkout.suite.cases}
    for case in filter(None, made):
        if case["id"] in ids or process.extractOne(
            _essence(case["input"]), known, scorer=fuzz.ratio, score_cutoff=_ALIKE
        ):
            result.duplicates += 1
        else:
            known.append(_essence(case["input"]))
            result.cases.append(checkout.secrets.hide(case))
    if not result.cases:
        raise NoVerdict(f"The model wrote nothing new. {next(iter(result.failed), '')}".strip())
    return result


async def _variation(gateway: Gateway, model: str, seed: Case, kind: str) -> dict[str, Any]:
    async def ask(role: str, text: str) -> str:
        log = CallLog(seed.id, 0, "candidate")
        call = await gateway.models.complete(
            model, [{"role": "system", "content": role}, {"role": "user", "content": text}], {}, log
        )
        if call is None or call.truncated or not call.text.strip():
            raise NoVerdict(log.outage or log.refusal or "its reply was empty or cut short")
        return call.text.strip().strip('"“”')

    original = message_in(seed.input)
    text = await ask(_ROLE, f"Message:\n{original}\n\n{KINDS[kind]}\n\nNew version of the message:")
    case = {"id": f"{seed.id}-{kind}", "input": with_message(seed.input, text), "group": seed.group or seed.id}
    if kind == "reworded":  # It means the same, so the same answer is right.
        case["like"] = seed.id
    elif isinstance(seed.expected, str):
        example = f"Message:\n{original}\nRight answer:\n{seed.expected}\n\nMessage:\n{text}\nRight answer:"
        case["expected"] = await ask("Reply only with the right answer, in the example's style.", example)
    return case | {"tags": [*seed.tags, TAG], "description": f"Written by {model} from {seed.id}; not reviewed."}


def _essence(given: Any) -> str:
    return " ".join(re.findall(r"\w+", as_text(given).casefold()))
