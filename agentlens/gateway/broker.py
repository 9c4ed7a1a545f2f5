"""Every model call passes here, and is answered by a recording, by the other side's same call, or by the provider."""

import asyncio
import hashlib
import logging
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import msgspec

from agentlens.core.options import CassetteMode
from agentlens.core.records import ModelCall, Source
from agentlens.core.secrets import Secrets
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.http import MODEL_IN_PATH, Listener, Reply, Request, Send
from agentlens.gateway.prices import Prices, load_price_list
from agentlens.gateway.recordings import Recorded, Recordings
from agentlens.gateway.wire import MALFORMED, eventstream, read_answer, read_error
from agentlens.gateway.wire.base import Answer
from agentlens.worker.results import is_outage
from agentlens.worker.unseen import quoted

if TYPE_CHECKING:
    from agentlens.gateway.upstream import Upstream

_log = logging.getLogger(__name__)

_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_MEANINGFUL_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")


@dataclass
class Reuse:
    """Where answers may come from, and go to."""

    share: bool = True
    cassette: Recordings | None = None
    mode: CassetteMode = "auto"

    @property
    def is_offline(self) -> bool:
        return self.cassette is not None and self.mode == "replay"


class Broker:
    def __init__(self, reuse: Reuse, prices: Prices, secrets: Secrets, env: Mapping[str, str]) -> None:
        self.reuse, self._prices, self._secrets, self._env = reuse, prices, secrets, env
        self.counts: defaultdict[str, float] = defaultdict(int)
        """The fields of `ModelCalls`."""
        self.out_of_money: str | None = None
        self._upstream: Upstream | None = None
        self._offers: defaultdict[tuple[str, int], dict[object, tuple[str, asyncio.Future[Reply]]]] = defaultdict(dict)

    async def exchange(
        self, request: Request, log: CallLog | None, listener: Listener | None = None, send: Send | None = None
    ) -> Reply:
        self._secrets.learn_keys(_keys_in(request))
        send = send or self._send
        if request.wire is None or log is None:
            if self.reuse.is_offline:
                return Reply.failure(400, f"{request.parts.path} is not a trial's model call, so no cassette holds it")
            return await send(request, listener)
        started, owner = time.perf_counter(), log
        with suppress(*MALFORMED):
            log.keep_results(request.wire.tool_results(request.data))
        content = self._content(request)
        key = hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:24]
        occurrence = log.sent.get(key, 0)
        log.sent[key] = occurrence + 1
        log.pending.append((started, request))
        replay = log.replay
        sent = replay.recorder.send(request, content) if replay else None

        async def live() -> Reply:
            reply = await send(request, listener)
            # Of calls that overlap, each is charged only for the time that it added to its trial.
            return replace(reply, seconds=min(reply.seconds, time.perf_counter() - max(started, owner.busy_until)))

        source: Source
        if recorded := self._recorded(log, key, occurrence, request):
            source, reply = "replayed", _reply_of(recorded)
        elif replay and sent and (stored := replay.answer(sent)):
            source, reply = "replayed", stored
        elif replay and replay.is_refused:
            log.miss = "no stored trajectory has this call, and the budget allows no other"
            log.pending.remove((started, request))
            return Reply.failure(400, log.miss)
        elif self.reuse.cassette and self.reuse.is_offline:
            where = (log.case, log.repetition, request.wire.NAME)
            log.miss = log.miss or self.reuse.cassette.explain_miss(*where, key, self._secrets.hide(content))
            log.pending.remove((started, request))
            return Reply.failure(400, log.miss)
        else:
            source, reply = await self._shared(request, log, (key, occurrence), live)
        log.pending.remove((started, request))
        log.was_delayed |= request.delayed
        now = time.perf_counter()
        log.owed_s += reply.seconds - (now - max(started, log.busy_until))
        log.busy_until = now

        _log.debug("%s: %s model call to %s answered %s", log.case, source, request.parts.hostname, reply.status)
        answer = read_answer(request.wire, reply.body, reply.content_type) if reply.status == 200 else None
        if answer and answer.unreadable and not reply.cut:
            log.unseen = f"the gateway cannot read the answer from {request.shown}"
            log.unreadable = f"{request.parts.hostname} failed: {answer.unreadable}"
            return reply
        if answer is None or answer.failure or reply.cut:
            log.sent[key] -= 1  # The agent's own retry is the same call.
            self._note_failure(request, reply, answer, log)
            if log.outage:
                log.unanswered[key] = log.outage
            return reply
        log.unanswered.pop(key, None)
        if replay and sent:
            replay.recorder.add(sent, reply, answer)
        self._note_success(request, reply, answer, log, source)
        if self.reuse.cassette and source == "live":
            log.to_record.append(self._recording(log, request, key, occurrence, content, reply))
        return reply

    def end_trial(self, log: CallLog) -> None:
        """Keep the calls of a trial that counts."""
        if log.to_record and self.reuse.cassette and not self.reuse.is_offline:
            self.reuse.cassette.add(log.to_record)

    def end_pair(self, case: str, repetition: int) -> None:
        self._offers.pop((case, repetition), None)

    async def close(self) -> None:
        if self._upstream:
            await self._upstream.close()
        if self.reuse.cassette and not self.reuse.is_offline:
            self.reuse.cassette.tidy()

    async def _send(self, request: Request, listener: Listener | None) -> Reply:
        if self._upstream is None:
            from agentlens.gateway.upstream import Upstream

            self._upstream = Upstream(self._env)
            asyncio.get_running_loop().call_later(0.015, load_price_list)  # While the first answer is awaited.
        return await self._upstream.send(request, listener)

    def _content(self, request: Request) -> Any:
        """What decides the answer, without the address or the key, so that a cassette replays anywhere."""
        extras = {name: request.headers[name] for name in _MEANINGFUL_HEADERS if name in request.headers}
        if in_path := MODEL_IN_PATH.search(request.parts.path):
            extras["path"] = request.parts.path[in_path.start() :]
        return self._secrets.hide({**request.data, "_request": extras} if extras else request.data, only_keys=True)

    def _recorded(self, log: CallLog, key: str, occurrence: int, request: Request) -> Recorded | None:
        reuse = self.reuse
        if not reuse.cassette or reuse.mode == "record" or (log.fresh and not reuse.is_offline):
            return None
        # An old recording's headers are unknown, so it stands in for chosen ones only if nothing else can.
        unknown = [None] if reuse.is_offline or not request.own_headers else []
        found = reuse.cassette.find(
            log.case, log.repetition, key, occurrence, log.side, (request.own_headers, *unknown)
        )
        return found if found and (found.side == log.side or request.is_stateless or reuse.is_offline) else None

    async def _shared(
        self, request: Request, log: CallLog, call: object, live: Callable[[], Awaitable[Reply]]
    ) -> tuple[Source, Reply]:
        if not (self.reuse.share and log.paired and request.is_stateless) or log.fresh:
            return "live", await live()
        offers = self._offers[log.case, log.repetition]
        identity = (call, request.route)
        side, offer = offers.get(identity, (log.side, None))
        if offer and side != log.side:
            reply = await asyncio.shield(offer)
            if reply.status == 200 and not reply.cut and request.wire:
                answer = read_answer(request.wire, reply.body, reply.content_type)
                if not (answer.failure or answer.unreadable or answer.holds_state):
                    return "shared", reply
        # Shielded, so that the other side still gets the answer if this trial is abandoned.
        offers[identity] = log.side, (task := asyncio.ensure_future(live()))
        return "live", await asyncio.shield(task)

    def _note_failure(self, request: Request, reply: Reply, answer: Answer | None, log: CallLog) -> None:
        from agentlens.gateway.upstream import is_out_of_money

        host = request.parts.netloc.rpartition("@")[2]
        if answer:
            log.outage = f"{host} failed: {answer.failure or 'the connection was lost'}"
            return
        message = f"{host} answered {reply.status}: {read_error(reply.body)}"
        if is_out_of_money(reply):
            self.out_of_money = log.outage = message
        elif is_outage(reply.status):
            log.outage = message
        elif reply.status == 404 and request.is_swapped:
            log.misuse = f"--model names `{request.model}`, which the agent's provider does not have: {message}"
        else:
            log.refusal = message

    def _note_success(self, request: Request, reply: Reply, answer: Answer, log: CallLog, source: Source) -> None:
        assert request.wire
        asked = request.model
        address = f"{request.parts.scheme}://{request.parts.netloc}{request.parts.path}"
        charge = self._prices.charge(answer.usage, address, asked, answer.model)
        messages = []
        with suppress(*MALFORMED):
            messages = log.new_messages(request.wire.messages(request.data))
        call = ModelCall(
            api=request.wire.NAME,
            model=answer.model or asked,
            messages=messages,
            text=answer.text,
            reasoning=answer.reasoning,
            tools=tuple(tool.name for tool in answer.tools),
            input_tokens=charge.input_tokens,
            output_tokens=charge.output_tokens,
            cost_usd=charge.cost_usd,
            latency_ms=1000 * reply.seconds,
            finish=answer.finish,
            truncated=answer.truncated,
            source=source,
            swapped=request.is_swapped,
        )
        if call.cost_usd is None:
            log.unpriced = log.unpriced or (
                f"the model {quoted(asked or call.model)} has no known price; add it to `prices` in the suite"
                if call.tokens is not None
                else f"no tokens were counted for {quoted(asked or call.model)}; have the agent report `cost_usd`"
            )
        log.calls.append(call)
        log.tools += answer.tools
        log.outage = log.refusal = log.unreadable = None
        self.counts[source] += 1
        self.counts["saved_usd"] += (call.cost_usd or 0) * (source != "live")

    def _recording(
        self, log: CallLog, request: Request, key: str, occurrence: int, content: Any, reply: Reply
    ) -> Recorded:
        assert request.wire
        return Recorded(
            case=log.case,
            repetition=log.repetition,
            side=log.side,
            api=request.wire.NAME,
            headers=request.own_headers,
            key=key,
            occurrence=occurrence,
            request=self._secrets.hide(content),
            response=self._secrets.hide(_as_text(reply)),
            content_type=reply.content_type,
            seconds=round(reply.seconds, 4),
        )


def _keys_in(request: Request) -> list[str]:
    if request.is_signed:  # A signature is no key, and each call has a new one.
        return [request.headers.get("x-amz-security-token", "")]
    keys = [request.headers[name].rpartition(" ")[2] for name in _KEY_HEADERS if name in request.headers]
    return keys + re.findall(r"(?:^|&)key=([^&]+)", request.parts.query) if request.parts.query else keys


def _as_text(reply: Reply) -> Any:
    """Binary frames are kept as their events, in which a secret can be found and masked."""
    is_binary = reply.content_type == eventstream.CONTENT_TYPE
    return list(eventstream.decode(reply.body)) if is_binary else reply.body.decode(errors="replace")


def _reply_of(recorded: Recorded) -> Reply:
    is_binary = recorded.content_type == eventstream.CONTENT_TYPE
    body = eventstream.encode(recorded.response) if is_binary else str(recorded.response).encode()
    return Reply(200, body, {"content-type": recorded.content_type}, recorded.seconds)
