"""Replays a case's stored trajectories until the first request that none has, and keeps each live trial's."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from msgspec.structs import replace

from agentlens.core.records import FirstDifference
from agentlens.core.secrets import Secrets
from agentlens.core.trajectories import Trajectories, Trajectory
from agentlens.gateway.differences import first_difference
from agentlens.gateway.echoes import with_new_values
from agentlens.gateway.http import Reply
from agentlens.gateway.matching import Answers, Asked, Call, Reading, answers_in, pack, unpack
from agentlens.gateway.recorder import Recorder, Requests, Sent
from agentlens.gateway.volatile import UUID, Value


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
    remembered: Collection[str] = ()
    """The names of the base's own trajectories, which come before those of other branches."""
    is_refused: bool = False
    """It needed the model, and the budget said no."""
    _taken: list[Trajectory] = field(default_factory=list)
    """The last is the one that it follows."""
    _reading: Reading | None = None
    _recorder: Recorder | None = None

    @cached_property
    def _uuids(self) -> "_Uuids":
        return _Uuids(self.replays, self.case, self.is_written)

    @property
    def recorder(self) -> Recorder:
        """Made when needed, since many trials call no model."""
        self._recorder = self._recorder or Recorder(self.replays.secrets, self.replays.began, self._uuids.is_given)
        return self._recorder

    @property
    def has_calls(self) -> bool:
        return self._recorder is not None and self._recorder.has_calls

    @property
    def is_whole(self) -> bool:
        """Whether all its answers, so far, came from a trajectory."""
        return self.is_following and self.has_calls

    def answer(self, sent: Sent) -> Reply | None:
        if not self.is_following:
            return None
        asked = self.recorder.read(sent)
        call = self._find(asked) if sent.request.is_stateless else None
        if call is None:
            self._note_difference(asked)
            self.go_live()
            return None
        assert self._reading
        renamed = self._reading.renamed(call)
        body = with_new_values(call.body, call.content_type, renamed) if renamed else call.body
        self.replays.findings.notice_answer(call.answered_at)
        sent.answered_at = call.answered_at
        return Reply(200, body, {"content-type": call.content_type}, call.seconds)

    def go_live(self) -> bool:
        """Whether it may."""
        pay, self.pay, self.is_following = self.pay, None, False
        if pay and not pay():
            self.is_refused = True
            self.abandon()
        return not self.is_refused

    def verdict(self, question: str) -> str | None:
        """What a judge replied to the same question about the trajectory that it replayed."""
        known = self._reading.answers.verdicts if self._reading and self.is_whole else {}
        return known.get(self.recorder.digest(question)) if known else None

    def source_name(self) -> str:
        names = self._taken[-1].names
        return next((name for name in names if name in self.remembered), names[0])

    def _is_foreign(self, trajectory: Trajectory) -> bool:
        return not any(name in self.remembered for name in trajectory.names)

    def count_left(self) -> int:
        """How many more begin as it did. Those that could only repeat it, or go live where it did not, are used up."""
        left = 0
        for other in self._others() if self._taken else ():
            reading, went = self._retrace(other)
            # Where it has followed the base, a branch's requests would differ, and the other way round.
            is_apart = self._is_foreign(other) != self._is_foreign(self._taken[-1])
            is_spent = reading is not None or went == "request" or is_apart
            if self.is_whole and is_spent and went != "start":
                self._used.add(label(other))
            else:
                left += went != "start"
        return left

    def abandon(self) -> None:
        """The attempt does not count, so the next may take the same trajectories."""
        self._used.difference_update(map(label, self._taken))

    def keep(self, name: str) -> None:
        """A trajectory that was replayed wholly is stored again only to add the verdicts of a new judge."""
        new = self.replays.findings.new
        if not (self.is_whole and self._reading):
            new += filter(None, [self.recorder.as_trajectory(self.case, name)])
        elif (verdicts := self.recorder.verdicts).keys() - (known := self._reading.answers).verdicts.keys():
            new.append(replace(self._taken[-1], answers=pack(Answers(known.calls, known.verdicts | verdicts))))

    @property
    def _used(self) -> set[str]:
        return self.replays.findings.used.setdefault(self.side, set())

    def _others(self) -> Iterator[Trajectory]:
        opening = self.recorder.openings[0]
        alike = (each for each in self.replays.unused(self.side, self.case) if opening in each.openings)
        return iter(sorted(alike, key=self._is_foreign))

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
        return Reading(answers_in(trajectory.answers), self._uuids.was_given)

    def _retrace(self, other: Trajectory) -> tuple[Reading | None, str]:
        """A reading of it that has come as far as this trial; or else at what it went another way."""
        reading = self._reading_of(other)
        for place, (asked, ours) in enumerate(self.recorder.calls):
            if (theirs := reading.take(asked)) is None:
                return None, "request" if place else "start"
            if theirs.said != ours.said:
                return None, "answer"
        return reading, ""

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
        elif (requests := unpack(nearest.requests, Requests)) and len(self.recorder.calls) < len(requests[1]):
            parts, calls = requests
            found = first_difference(
                [parts[place] for place in calls[len(self.recorder.calls)]], self.recorder.shown(asked.parts)
            )
        if found:
            differences[self.case] = found


class _Uuids:
    """Tells one attempt's random ids from steady ones, such as a database gives."""

    def __init__(self, replays: Replays, case: str, is_written: Callable[[Value], bool]) -> None:
        self._replays, self._case, self._is_written, self._token = replays, case, is_written, object()

    def is_given(self, value: Value) -> bool:
        """An id that another run has sent as well was not drawn at random."""
        if value.kind == UUID:
            first = self._replays.senders.setdefault((self._case, value.text), self._token)
            if first is not self._token or value.text in self._stored:
                return True
        return self._is_written(value)

    def was_given(self, old: Value) -> bool:
        """What has been learned of a stored id since it was taken for a random one."""
        return old.kind == UUID and (self._stored[old.text] > 1 or self._is_written(old))

    @cached_property
    def _stored(self) -> Counter[str]:
        """How many of the case's trajectories sent each."""
        found = Counter[str]()
        for each in self._replays.of_case(self._case):
            calls = answers_in(each.answers).calls
            found.update({value.text for call in calls for value in call.values if value.kind == UUID})
        return found


def new_name() -> str:
    return os.urandom(8).hex()
