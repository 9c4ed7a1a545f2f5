"""One trial's turns: a single message, a script, or a model that plays the user."""

from typing import Any

from msgspec.structs import replace

from agentlens.core.messages import is_messages
from agentlens.core.records import Trace, Turn
from agentlens.core.values import as_text
from agentlens.gateway.call_log import CallLog
from agentlens.runner.agents.base import Attempt, History, Slot, with_history
from agentlens.runner.retrieval import whole_context, with_context
from agentlens.runner.scorer import Scorer
from agentlens.runner.sight import trusted
from agentlens.suite.model import SimulatedUser
from agentlens.worker import transcripts
from agentlens.worker.plain import plain
from agentlens.worker.unseen import NO_CALL_SEEN

DONE = "[DONE]"
_ROLE = (
    "You are a user who is talking to an assistant. Write only your next message, briefly, as that user would. "
    f"When your goal is met, or clearly will not be, write only {DONE}.\n\nYour goal:\n"
)


async def converse(attempt: Attempt, slot: Slot, scorer: Scorer, aside: CallLog) -> Trace:
    case, log, retrievers = attempt.case, attempt.log, scorer.suite.retrievers

    async def reply_to(message: Any, history: History | None) -> Trace:
        trace = _without_earlier_calls(await slot.say(message, history), with_history(message, history))
        return with_context(await log.settle(trace), retrievers)

    if not (case.turns or case.user):
        return await slot.finish(await reply_to(case.input, None))
    script, turns = [case.input, *case.turns], list[Turn]()
    history: list[dict[str, Any]] = []
    fault = None
    while len(turns) < max(len(script), case.user.max_turns if case.user else 0):
        if len(turns) < len(script):
            message = script[len(turns)]
        else:
            assert case.user
            message = await _next_message(case.user, history, scorer, aside)
            if message is None:
                fault = f"the simulated user failed: {aside.miss or aside.outage or aside.refusal}"
            if message is None or message.strip(" \n.\"'*").endswith(DONE):
                break
        reply = await reply_to(message, history)
        turns.append(Turn(message, reply))
        if reply.error or reply.fault:
            break
        history = [*with_history(message, history), {"role": "assistant", "content": reply.output}]
    whole = replace(_added_up(turns), context=whole_context([turn.reply for turn in turns], retrievers))
    return await slot.finish(replace(whole, fault=fault) if fault else whole)


def _without_earlier_calls(trace: Trace, given: Any) -> Trace:
    """An agent may return the whole dialogue. The calls that the case gave it must not pass for its own."""
    if not (trace.messages and trace.tool_calls and is_messages(given)):
        return trace
    try:
        earlier = [call for each in transcripts.read(plain(given)) for call in each.get("tool_calls", ())]
    except transcripts.UnknownShape:
        return trace
    asked_at = max((place for place, each in enumerate(trace.messages) if each["role"] == "user"), default=0)
    calls = list(trace.tool_calls)
    for echo in (call for each in trace.messages[:asked_at] for call in each.get("tool_calls", ()) if call in earlier):
        alike = (call for call in calls if (call.name, call.arguments) == (echo["name"], echo["arguments"]))
        if found := next(alike, None):
            calls.remove(found)
    return replace(trace, tool_calls=tuple(calls))


async def _next_message(user: SimulatedUser, history: History, scorer: Scorer, log: CallLog) -> str | None:
    # To the model that plays the user, the roles are the other way round.
    flipped = {"user": "assistant", "assistant": "user"}
    messages = [{"role": "system", "content": _ROLE + user.goal}, {"role": "user", "content": "Hello. How can I help?"}]
    spoken = (each for each in history if each["role"] in flipped and not each.get("tool_calls"))
    messages += [{"role": flipped[each["role"]], "content": as_text(each["content"])} for each in spoken]
    call = await scorer.gateway.models.complete(user.model or scorer.suite.judge or "", messages, {}, log)
    return call.text if call else None


def _added_up(turns: list[Turn]) -> Trace:
    if any(turn.reply.asked_a_model for turn in turns):
        turns = [replace(turn, reply=trusted(turn.reply)) for turn in turns]
    replies = [turn.reply for turn in turns]
    reasons = [reply.unseen for reply in replies if reply.unseen]
    unseen = min(reasons, key=NO_CALL_SEEN.__eq__, default=None)

    def total(name: str) -> Any:
        known = [amount for reply in replies if (amount := getattr(reply, name)) is not None]
        # A turn that called no model cost nothing; one whose model has no price makes the whole unknown.
        is_unknown = any(
            (reply.model_calls or reply.unseen or (reply.unpriced and name == "cost_usd"))
            and getattr(reply, name) is None
            for reply in replies
        )
        return sum(known) if known and not is_unknown else None

    metrics = {name for reply in replies for name in reply.metrics}
    return replace(
        replies[-1],
        metrics={name: sum(reply.metrics.get(name, 0) for reply in replies) for name in metrics},
        **{name: total(name) for name in ("steps", "tokens", "cost_usd", "latency_ms")},
        tool_calls=tuple(replace(call, agent=None) for reply in replies for call in reply.tool_calls),
        model_calls=tuple(call for reply in replies for call in reply.model_calls),
        agents=(),
        plumbing=tuple(sorted({name for reply in replies for name in reply.plumbing})),
        unseen=unseen,
        unpriced=next(filter(None, (reply.unpriced for reply in replies)), None),
        watched_tools=tuple(sorted({name for reply in replies for name in reply.watched_tools})),
        tools_recorded=all(reply.tools_recorded for reply in replies),
        turns=tuple(
            Turn(turn.message, replace(turn.reply, model_calls=()), len(turn.reply.model_calls)) for turn in turns
        ),
    )
