"""What evaluators get from the runner: the suite's own functions, judges, the workspace and the other side."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from inspect import iscoroutinefunction
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from agentlens.core.messages import with_each_text
from agentlens.core.records import Trace
from agentlens.evaluators.base import CannotScore, Finished, Question
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.gateway import Gateway
from agentlens.gateway.providers import BadModel
from agentlens.gateway.recordings import Recorded, Recordings
from agentlens.runner.agents.base import LoadFailure, Slot
from agentlens.runner.own_functions import TAKEN_BY, refuse_unused
from agentlens.runner.pool import Pool, Recipe
from agentlens.sides.checkout import Checkout
from agentlens.sides.environment import Environment

if TYPE_CHECKING:
    from agentlens.gateway.replays import Replay

Read = TypeVar("Read")

_CACHE_FORMAT = 2
"""A cache of another format may hold replies that were cut off, or that include the judge's reasoning."""
_STOPPED_BY_PROVIDER = ("content_filter", "refusal")


class Scorer:
    """For both sides, apart from any agent. The suite's own functions run in the candidate's environment."""

    def __init__(self, checkout: Checkout, gateway: Gateway) -> None:
        self.suite, self.gateway, self._cases, self._secrets = checkout.suite, gateway, checkout.cases, checkout.secrets
        checks = chain(self.suite.properties, *(case.checks for case in self._cases))
        self._evaluators = list({id(check.evaluator): check.evaluator for check in checks}.values())
        self.functions = sorted({function for each in self._evaluators for function in each.functions()})
        self.needs_rival = any(each.needs_rival for each in self._evaluators)
        is_any_async = any(iscoroutinefunction(each.evaluate) for each in self._evaluators)
        self.reaches_outside = is_any_async or bool(self.functions or set(self._models()))
        self._checkout = checkout
        self._pool: Pool | None = None
        self._unstructured: set[str] = set()

    async def start(self, environment: Environment | None) -> None:
        """Without an environment, only judges can be asked. Raises LoadFailure."""
        try:
            for model in set(self._models()):
                if model is None:
                    raise LoadFailure(
                        "a judge or simulated user needs a model: add `judge: provider:name` to the suite"
                    )
                self.gateway.models.prepare(model)
        except BadModel as error:
            raise LoadFailure(error) from None
        if environment and self.functions:
            env = {**self._checkout.env, **environment.env}
            self._pool = Pool(
                Recipe(self._checkout, environment, env, {"functions": [*self.functions, TAKEN_BY]}, self.gateway)
            )
            await self._pool.start()
            try:
                await refuse_unused(self.suite, self._cases, self.call)
            except CannotScore as error:
                raise LoadFailure(error) from None

    def _models(self) -> Iterator[str | None]:
        judge = self.suite.judge
        yield from (model or judge for each in self._evaluators for model in each.models())
        yield from (case.user.model or judge for case in self._cases if case.user)

    async def call(self, function: str, arguments: Mapping[str, Any]) -> Any:
        assert self._pool
        async with self._pool.lease() as lease:
            trace = (await lease.ask({"function": function, "arguments": arguments})).trace
        if problem := trace.error or trace.fault:
            raise CannotScore(f"{function}: {problem}")
        return trace.output

    @cached_property
    def _verdicts(self) -> Recordings | None:
        # A cassette must see every call, or it would not replay where the cache is absent.
        return self.gateway.cache.judges() if self.gateway.cache and not self.gateway.broker.reuse.cassette else None

    async def judge(
        self, question: Question, read: Callable[[str], Read], log: CallLog, replay: "Replay | None" = None
    ) -> Read:
        """Only a verdict that could be read is kept. Each repetition has its own, so that an error is not repeated."""
        reference = question.model or self.suite.judge or ""
        model = self.gateway.models.prepare(reference)
        question = question._replace(messages=[with_each_text(each, self._secrets.hide) for each in question.messages])
        asked = msgspec.json.encode([_CACHE_FORMAT, reference, model.url, question.messages, question.params])
        key = hashlib.sha256(asked).hexdigest()
        where = (log.case, log.repetition, key, 0, log.side)
        verdicts = None if log.fresh else self._verdicts
        kept = replay.verdict(asked.decode()) if replay else None
        if kept is None and verdicts and (cached := verdicts.find(*where)):
            kept = cached.response
        text = await self._ask(reference, question, log, structured=model.api == "openai") if kept is None else kept
        verdict = read(text)
        if replay:
            replay.recorder.keep_verdict(asked.decode(), text)
        if verdicts and kept is None:
            hidden = self._secrets.hide(text)
            fields: dict[str, Any] = dict(zip(("case", "repetition", "key", "occurrence", "side"), where, strict=True))
            verdicts.add([Recorded(**fields, api="judge", request=None, response=hidden)])
        return verdict

    async def _ask(self, model: str, question: Question, log: CallLog, structured: bool) -> str:
        complete = self.gateway.models.complete
        shape = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": question.schema}}
        call = None
        # Not every compatible server takes a schema, and a cassette may be from one that did not.
        if tried := structured and model not in self._unstructured:
            call = await complete(model, question.messages, {"response_format": shape, **question.params}, log)
        if not tried or (call is None and (log.refusal or log.miss)):
            miss, log.miss = log.miss, None
            call = await complete(model, question.messages, question.params, log)
            log.miss = None if call else miss or log.miss
            if call and tried and not miss:
                self._unstructured.add(model)
        if call is None:
            raise CannotScore(f"the judge failed: {log.miss or log.outage or log.refusal}")
        if call.truncated or call.finish in _STOPPED_BY_PROVIDER:
            remedy = "; allow it more tokens in the check's `params`" if call.truncated else ""
            raise CannotScore(f"the judge's reply was cut off ({call.finish}){remedy}")
        return call.text

    async def ask_service(
        self, request: Mapping[str, Any], variables: Mapping[str, Any], log: CallLog
    ) -> tuple[int, str]:
        from agentlens.runner.agents.promptfoo_calls import ask_service

        shown = self._secrets.hide(dict(variables))
        return await ask_service(self.gateway, request["url"], request, {"env": self._checkout.env, **shown}, log)

    async def close(self, gracefully: bool) -> None:
        if self._pool:
            await self._pool.close(gracefully)


class TrialServices(msgspec.Struct):
    scorer: Scorer
    log: CallLog
    """Of the judge and the simulated user, whose calls are not the agent's."""
    slot: Slot | None = None
    rival: Trace | None = None
    outage: str | None = None
    """One that the agent carried on after."""
    replay: "Replay | None" = None

    async def call(self, function: str, arguments: Mapping[str, Any]) -> Any:
        return await self.scorer.call(function, arguments)

    async def judge(self, question: Question, read: Callable[[str], Read]) -> Read:
        return await self.scorer.judge(question, read, self.log, self.replay)

    async def embed(self, model: str, texts: Sequence[str]) -> list[list[float]]:
        models = self.scorer.gateway.models
        asked = msgspec.json.encode([model, models.prepare(model).url, texts]).decode()
        if self.replay and (kept := self.replay.verdict(asked)):
            return msgspec.json.decode(kept, type=list[list[float]])
        if vectors := await models.embed(model, texts, self.log):
            if self.replay:
                self.replay.recorder.keep_verdict(asked, msgspec.json.encode(vectors).decode())
            return vectors
        raise CannotScore(f"the embedding failed: {self.log.miss or self.log.outage or self.log.refusal}")

    async def ask_service(self, request: Mapping[str, Any], variables: Mapping[str, Any]) -> tuple[int, str]:
        return await self.scorer.ask_service(request, variables, self.log)

    async def run(self, argv: Sequence[str]) -> Finished:
        if not (self.slot and self.slot.run_in_workspace):
            raise CannotScore(
                "there is no workspace to run it in; only a `command` agent has one, while its trial lasts"
            )
        return await self.slot.run_in_workspace(argv)
