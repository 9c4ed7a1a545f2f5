"""A prompt and a model, with no code."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec
from jinja2 import TemplateError

from agentlens.core.errors import UsageError
from agentlens.core.messages import as_messages
from agentlens.core.records import Trace
from agentlens.core.values import encode_written
from agentlens.gateway.gateway import Gateway
from agentlens.gateway.providers import BadModel
from agentlens.runner.agents.base import Attempt, History, LoadFailure, Slot, timed_out, with_history
from agentlens.sides.side import Side
from agentlens.suite.prompts import Prompt, load_prompt


class PromptAgent:
    _prompt: Prompt

    def __init__(self, file: Path, side: Side, gateway: Gateway) -> None:
        self._file, self._model, self._models = file, side.model or "", gateway.models
        self._timeout_s = side.checkout.suite.timeout_s
        self._params = msgspec.to_builtins(side.subject.params, enc_hook=encode_written)

    async def start(self) -> dict[str, str]:
        if not self._model:
            raise LoadFailure("a prompt needs a model: add `model: provider:name` to the suite, or pass --model")
        try:
            self._prompt = load_prompt(self._file)
            return {"provider": self._models.prepare(self._model).provider}
        except (BadModel, UsageError) as error:
            raise LoadFailure(error) from None

    @asynccontextmanager
    async def slot(self, attempt: Attempt) -> AsyncIterator[Slot]:
        async def say(message: Any, history: History | None) -> Trace:
            try:
                messages = self._prompt.render(attempt.case.input, attempt.case.images)
            except (TemplateError, TypeError, ValueError, ArithmeticError) as error:
                return Trace(error=f"{self._file.name}: {error}")
            opening = len(with_history(attempt.case.input, []))
            later = with_history(message, history[opening:]) if history else []
            messages = msgspec.to_builtins([*messages, *(as_messages(later) if later else ())], enc_hook=encode_written)
            limit, started = self._timeout_s, time.perf_counter()
            try:
                async with asyncio.timeout(limit):
                    call = await self._models.complete(self._model, messages, self._params, attempt.log)
            except TimeoutError:
                return timed_out(limit)
            latency_ms = 1000 * (time.perf_counter() - started)
            # An empty output would pass every negative check.
            if call and not (call.text.strip() or call.tools) and (call.truncated or call.reasoning):
                cause = "was cut off before it answered; allow it more tokens" if call.truncated else "gave no answer"
                return Trace(error=f"the model {cause}", latency_ms=latency_ms)
            return Trace(output=call.text if call else None, latency_ms=latency_ms)

        yield Slot(say)

    async def end_round(self) -> None:
        """A prompt remembers nothing."""

    async def close(self, gracefully: bool) -> None:
        """The broker holds the connections."""
