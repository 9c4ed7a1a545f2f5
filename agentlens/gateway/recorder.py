"""Makes a trajectory of one attempt's calls."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from agentlens.core.secrets import Secrets
from agentlens.core.trajectories import Trajectory
from agentlens.gateway.http import Reply, Request
from agentlens.gateway.matching import Answers, Asked, Call, digest, pack, read_request
from agentlens.gateway.volatile import UUID, Value, replace_values, split_values, with_origins
from agentlens.gateway.wire.base import Answer

MOST_BYTES = 8 * 2**20
"""Of one trajectory's answers. A larger one is not kept."""
_MOST_UNREAD_BYTES = 2**20
_LONGEST_PART = 20_000
Requests = tuple[list[str], list[list[int]]]
"""The distinct parts, and for each call the places of its own."""


@dataclass
class Sent:
    request: Request
    content: Any
    is_opening: bool
    asked: Asked | None = None
    answered_at: float | None = None


class Recorder:
    """A live call is read only later, so that the agent does not wait for that."""

    def __init__(self, secrets: Secrets, began: float, is_given: Callable[[Value], bool]) -> None:
        self._secrets, self._began, self._is_given = secrets, began, is_given
        self.is_sound = True
        """False once anything keeps the trajectory from being stored."""
        self.has_calls = False
        self.openings: list[str] = []
        self.verdicts: dict[str, str] = {}
        self._calls: list[tuple[Asked, Call]] = []
        self._answers: list[str] = []
        """As they were read: a stream may cut a secret in two."""
        self._unread: list[tuple[Sent, Reply, Answer]] = []
        self._unread_bytes = self._answer_bytes = 0
        self._marks: dict[str, str] = {}
        """For each volatile value, what stands for it in a digest."""
        self._uuids = 0

    def send(self, request: Request, content: Any) -> Sent:
        self.is_sound &= request.is_stateless
        return Sent(request, content, not self.has_calls)

    def read(self, sent: Sent) -> Asked:
        if sent.asked is None:
            sent.asked = read_request(sent.request, sent.content, self._with_origins)
            self.openings += [sent.asked.key] * sent.is_opening
        return sent.asked

    def add(self, sent: Sent, reply: Reply, answer: Answer) -> None:
        self.has_calls, sent.answered_at = True, sent.answered_at or time.time()
        self._answer_bytes += len(reply.body)
        self.is_sound &= not answer.holds_state and self._answer_bytes <= MOST_BYTES
        if self.is_sound or sent.asked:
            self._unread.append((sent, reply, answer))
            self._unread_bytes += len(sent.request.body)
        if self._unread_bytes > _MOST_UNREAD_BYTES:
            self._catch_up()

    @property
    def calls(self) -> list[tuple[Asked, Call]]:
        self._catch_up()
        return self._calls

    def digest(self, text: str) -> str:
        """Without the volatile values that its requests have had."""
        self._catch_up()
        return self._digest(text)

    def keep_verdict(self, question: str, reply: str) -> None:
        if self.has_calls and self._secrets.hide(reply) == reply:
            self.verdicts[self.digest(question)] = reply

    def shown(self, parts: list[str]) -> list[str]:
        return [part[:_LONGEST_PART] for part in self._secrets.hide(parts)]

    def as_trajectory(self, case: str, name: str) -> Trajectory | None:
        """None if masking would alter an answer: the agent must never be given the mask."""
        if not (self.has_calls and self.is_sound):
            return None
        calls = [call for _, call in self.calls]
        texts = [*self._answers, *(call.body.decode(errors="replace") for call in calls)]
        if self._secrets.hide(texts) != texts:
            return None
        places: defaultdict[str, int] = defaultdict(lambda: len(places))
        requests = [[places[part] for part in asked.parts] for asked, _ in self._calls]
        return Trajectory(
            case=case,
            names=[name],
            digest=digest(sorted(map(_identity, calls))),
            openings=self.openings,
            stored_at=time.time(),
            answered_at=min(call.answered_at for call in calls),
            answers=pack(Answers(calls, self.verdicts)),
            requests=pack((self.shown(list(places)), requests)),
        )

    def _catch_up(self) -> None:
        unread, self._unread, self._unread_bytes = self._unread, [], 0
        for sent, reply, answer in unread:
            asked, tools = self.read(sent), [(tool.name, tool.arguments) for tool in answer.tools]
            said = msgspec.json.encode([answer.text, tools, answer.finish], order="sorted").decode()
            self._answers += (said, answer.reasoning)
            call = Call(
                asked.key,
                asked.values,
                reply.body,
                reply.content_type,
                round(reply.seconds, 4),
                sent.answered_at or 0,
                self._digest(said),
                list(split_values(said)[1]),
            )
            self._calls.append((asked, call))

    def _digest(self, text: str) -> str:
        return digest(replace_values(text, self._marks) if self._marks else text)

    def _with_origins(self, values: tuple[Value, ...]) -> list[Value]:
        found = with_origins(values, self._began, self._is_given)
        for value in (each for each in found if each.origin and each.text not in self._marks):
            self._uuids += value.kind == UUID
            self._marks[value.text] = f"{UUID} {self._uuids}" if value.kind == UUID else value.kind
        hidden = zip(found, self._secrets.hide([each.text for each in found]), strict=True)  # Some keys are UUIDs.
        return [each if each.text == shown else Value(each.kind, digest(each.text)) for each, shown in hidden]


def _identity(call: Call) -> str:
    return digest([call.key, call.said, [each.origin or each.text for each in call.values]])
