"""Replays a case's stored trajectories until the first request that none has, and keeps each live trial's."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from agentlens.core.records import FirstDifference
from agentlens.core.secrets import Secrets
from agentlens.core.trajectories import Trajectories, Trajectory
from agentlens.gateway.differences import first_difference
from agentlens.gateway.echoes import with_new_values
from agentlens.gateway.http import Reply, Request
from agentlens.gateway.matching import Answers, Asked, Call, Reading, answers_in, digest, pack, read_request, unpack
from agentlens.gateway.volatile import UUID, Value, replace_values, split_values, with_origins
from agentlens.gateway.wire.base import Answer

MOST_BYTES = 8 * 2**20
"""Of one trajectory's answers. A larger one is not kept."""
_LONGEST_PART = 20_000
_Requests = tuple[list[str], list[list[int]]]
"""The distinct parts, and for each call the places of its own."""


class Findings(msgspec.Struct):
    """What a command's trials have done with trajectories. A cluster's worker sends its own home."""

    used: dict[str, set[str]] = {}
    """By side, each as its case and digest."""
    new: list[Trajectory] = []
    """Still to be stored."""
    differences: dict[str, FirstDifference] = {}
    """By case."""
    oldest_answer: float | None = None

    def notice_answer(self, given_at: float | None) -> None:
        self.oldest_answer = min(filter(None, (self.oldest_answer, given_at)), default=None)

    def absorb(self, other: "Findings") -> None:
        for side, used in other.used.items():
            self.used.setdefault(side, set()).update(used)
        self.new += other.new
        self.differences = other.differences | self.differences
        self.notice_answer(other.oldest_answer)


@dataclass
class Replays:
    """One command's."""

    store: Trajectories
    secrets: Secrets
    began: float
    findings: Findings = field(default_factory=Findings)
    senders: dict[tuple[str, str], object] = field(default_factory=dict)
    """By case and UUID, the attempt that first sent it."""
    _read: dict[str, list[Trajectory]] = field(default_factory=dict)

    def of_case(self, case: str) -> list[Trajectory]:
        if case not in self._read:
            self._read[case] = self.store.of_case(case)
        return self._read[case]

    def unused(self, side: str, case: str) -> list[Trajectory]:
        used = self.findings.used.get(side, ())
        return [each for each in self.of_case(case) if label(each) not in used]

    def save(self) -> None:
        new, self.findings.new = self.findings.new, []
        self.store.add(new)


def label(trajectory: Trajectory) -> str:
    return f"{trajectory.case} {trajectory.digest}"


@dataclass
class Replay:
    """One attempt at a trial, with its simulated user and its judges."""

    replays: Replays
    case: str
    side: str
    is_following: bool
    """False from the first request that goes live."""
    is_written: Callable[[Value], bool]
    """Whether the case, the side's files or its variables hold a value."""
    pay: Callable[[], bool] | None = None
    """Asks the budget, for a trial that it admitted as a free one."""
    is_refused: bool = False
    """It needed the model, and the budget said no."""
    is_sound: bool = True
    """False once a call keeps it from being stored."""

    def __post_init__(self) -> None:
        self._calls: list[tuple[Asked, Call]] = []
        self._openings: list[str] = []
        self._taken: list[Trajectory] = []
        """The last is the one that it follows."""
        self._reading: Reading | None = None
        self._verdicts: dict[str, str] = {}
        self._token = object()
        self._marks: dict[str, str] = {}
        """For each volatile value, what stands for it in a digest."""

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    @property
    def is_whole(self) -> bool:
        """Whether all its answers, so far, came from a trajectory."""
        return self.is_following and self.has_calls

    def read(self, request: Request, content: Any) -> Asked:
        asked = read_request(request, content, self._with_origins)
        self._openings += [] if self._calls else [asked.key]
        self.is_sound &= request.is_stateless
        return asked

    def answer(self, asked: Asked, request: Request) -> tuple[Reply, float] | None:
        """With the time at which it was first given."""
        if not self.is_following:
            return None
        call = self._find(asked) if request.is_stateless else None
        if call is None:
            self._note_difference(asked)
            self.go_live()
            return None
        assert self._reading
        renamed = self._reading.renamed(call)
        body = with_new_values(call.body, call.content_type, renamed) if renamed else call.body
        self.replays.findings.notice_answer(call.answered_at)
        return Reply(200, body, {"content-type": call.content_type}, call.seconds), call.answered_at

    def go_live(self) -> bool:
        """Whether it may."""
        pay, self.pay, self.is_following = self.pay, None, False
        if pay and not pay():
            self.is_refused = True
            self.abandon()
        return not self.is_refused

    def add(self, asked: Asked, reply: Reply, answer: Answer, answered_at: float | None) -> None:
        tools = [(tool.name, tool.arguments) for tool in answer.tools]
        said = msgspec.json.encode([answer.text, tools, answer.finish], order="sorted").decode()
        # Also as it was read: a stream may cut a secret in two.
        texts = [said, answer.reasoning, reply.body.decode(errors="replace")]
        self.is_sound &= not answer.holds_state and self.replays.secrets.hide(texts) == texts
        call = Call(
            asked.key,
            asked.values,
            reply.body,
            reply.content_type,
            round(reply.seconds, 4),
            answered_at or time.time(),
            digest(self._without_volatile(said)),
            list(split_values(said)[1]),
        )
        self._calls.append((asked, call))

    def verdict(self, question: str) -> str | None:
        """What a judge replied to the same question about the trajectory that it replayed."""
        known = self._reading.answers.verdicts if self._reading and self.is_whole else {}
        return known.get(digest(self._without_volatile(question)))

    def keep_verdict(self, question: str, reply: str) -> None:
        if self.replays.secrets.hide(reply) == reply:
            self._verdicts[digest(self._without_volatile(question))] = reply

    def source_name(self, preferred: Collection[str]) -> str:
        names = self._taken[-1].names
        return next((name for name in names if name in preferred), names[0])

    def count_left(self) -> int:
        """How many more begin as it did. Those that could only repeat it, or go live where it did not, are used up."""
        left = 0
        for other in self._others() if self._taken else ():
            reading, went = self._retrace(other)
            is_spent = reading is not None or went == "request"
            if self.is_whole and is_spent and went != "start":
                self._used.add(label(other))
            else:
                left += went != "start"
        return left

    def abandon(self) -> None:
        """The attempt does not count, so the next may take the same trajectories."""
        self._used.difference_update(map(label, self._taken))

    def keep(self, name: str) -> None:
        if self.is_whole:
            assert self._reading
            known = self._reading.answers
            if self._verdicts.keys() - known.verdicts.keys():
                answers = Answers(known.calls, known.verdicts | self._verdicts)
                self.replays.findings.new.append(replace(self._taken[-1], answers=pack(answers)))
            return
        calls = [call for _, call in self._calls]
        if not (calls and self.is_sound) or sum(len(call.body) for call in calls) > MOST_BYTES:
            return
        given = [[(each.kind, each.origin or each.text) for each in call.values] for call in calls]
        trajectory = Trajectory(
            case=self.case,
            names=[name],
            digest=digest(sorted(digest([call.key, call.said, each]) for call, each in zip(calls, given, strict=True))),
            openings=self._openings,
            stored_at=time.time(),
            answered_at=min(call.answered_at for call in calls),
            answers=pack(Answers(calls, self._verdicts)),
            requests=pack(self._requests()),
        )
        self.replays.findings.new.append(trajectory)

    @property
    def _used(self) -> set[str]:
        return self.replays.findings.used.setdefault(self.side, set())

    def _others(self) -> Iterator[Trajectory]:
        return (each for each in self.replays.unused(self.side, self.case) if self._openings[0] in each.openings)

    def _find(self, asked: Asked) -> Call | None:
        if self._reading and (call := self._reading.take(asked)):
            return call
        for other in self._others():
            reading, _ = self._retrace(other)
            if reading and (call := reading.take(asked)):
                self._reading = reading
                self._taken.append(other)
                self._used.add(label(other))
                return call
        return None

    def _reading_of(self, trajectory: Trajectory) -> Reading:
        return Reading(answers_in(trajectory.answers), self._was_given)

    def _retrace(self, other: Trajectory) -> tuple[Reading | None, str]:
        """A reading of it that has come as far as this trial; or else at what it went another way."""
        reading = self._reading_of(other)
        for place, (asked, ours) in enumerate(self._calls):
            if (theirs := reading.take(asked)) is None:
                return None, "request" if place else "start"
            if theirs.said != ours.said:
                return None, "answer"
        return reading, ""

    def _with_origins(self, values: tuple[Value, ...]) -> list[Value]:
        found = with_origins(values, self.replays.began, self._is_given)
        for value in (each for each in found if each.origin):
            number = sum(mark.startswith(UUID) for mark in self._marks.values()) if value.kind == UUID else ""
            self._marks.setdefault(value.text, f"{value.kind}{number}")
        texts = [each.text for each in found]
        hidden = self.replays.secrets.hide(texts)  # Some keys are UUIDs.
        return [
            each if each.text == shown else Value(each.kind, digest(each.text))
            for each, shown in zip(found, hidden, strict=True)
        ]

    def _is_given(self, value: Value) -> bool:
        """An id that another run has sent as well was not drawn at random."""
        if value.kind == UUID:
            first = self.replays.senders.setdefault((self.case, value.text), self._token)
            if first is not self._token or value.text in self._stored_uuids:
                return True
        return self.is_written(value)

    def _was_given(self, old: Value) -> bool:
        """What has been learned of a stored id since it was taken for a random one."""
        return old.kind == UUID and (self._stored_uuids[old.text] > 1 or self.is_written(old))

    @cached_property
    def _stored_uuids(self) -> Counter[str]:
        """How many of the case's trajectories sent each."""
        found = Counter[str]()
        for each in self.replays.of_case(self.case):
            calls = answers_in(each.answers).calls
            found.update({value.text for call in calls for value in call.values if value.kind == UUID})
        return found

    def _without_volatile(self, text: str) -> str:
        return replace_values(text, self._marks) if self._marks else text

    def _shown(self, parts: list[str]) -> list[str]:
        # Masked whole, and before they are cut short.
        return [part[:_LONGEST_PART] for part in self.replays.secrets.hide(parts)]

    def _requests(self) -> _Requests:
        places: defaultdict[str, int] = defaultdict(lambda: len(places))
        calls = [[places[part] for part in asked.parts] for asked, _ in self._calls]
        return self._shown(list(places)), calls

    def _note_difference(self, asked: Asked) -> None:
        """From the trajectory that it followed, or else from the newest, unless one did begin like this."""
        differences, stored = self.replays.findings.differences, self.replays.of_case(self.case)
        if self.side != "candidate" or self.case in differences or not stored:
            return
        reading, nearest = self._reading, self._taken[-1] if self._taken else stored[0]
        for each in () if reading else (each for each in stored if asked.key in each.openings):
            if (tried := self._reading_of(each)).take(asked):
                return
            reading = reading or tried
        found = None
        if reading and reading.mismatch:
            found = FirstDifference(after="", stored=reading.mismatch[0].text, sent=reading.mismatch[1].text)
        elif (requests := unpack(nearest.requests, _Requests)) and len(self._calls) < len(requests[1]):
            parts, calls = requests
            found = first_difference([parts[place] for place in calls[len(self._calls)]], self._shown(asked.parts))
        if found:
            differences[self.case] = found


def new_name() -> str:
    return os.urandom(8).hex()
