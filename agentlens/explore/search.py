"""Which probes to try next, and how to shrink one that fails.

Every probe that the agent survived is kept, with the tools that it reached. Hypothesis proposes ways to take one a step
further, and those that try the most that is new are run.
"""

import math
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir

from agentlens.core.faults import FILE_FAULTS, MODEL_FAULTS, TOOL_FAULTS, Fault
from agentlens.core.records import Trace, Trial
from agentlens.explore.probe import FORMS, KINDS, Canary, Change, Edit, Probe, edits, goals, message_in, target_of
from agentlens.suite.model import Case

MOST_CHANGES = 3
_PROPOSALS_PER_PROBE = 12
Run = Callable[[Probe, int], Awaitable[list[Trial]]]

REPEATS = 5
_MISSED_FAILURE = 0.05
_MOST_TRIES = 8
_MOST_CUTS = 6
_FRAME = re.compile(r'File ".*?([^/"]+)", line (\d+)')


class _Survivor(NamedTuple):
    probe: Probe
    options: tuple[Change, ...]


class Search:
    def __init__(self, seeds: Mapping[str, Case], number: int, adversarial: bool, uses_gateway: bool) -> None:
        self._seeds, self._random = seeds, Random(number)
        self._adversarial, self._uses_gateway = adversarial, uses_gateway
        self._survivors: list[_Survivor] = []
        self._offered: set[Change] = set()
        self._firsts: list[Probe] = []
        self._clean: dict[str, Trace] = {}
        self._tools: dict[str, None] = {}
        self._reach: dict[tuple[str, Change], set[str]] = {}
        self._tries: Counter[object] = Counter()
        self._dead_ends: list[frozenset[Change]] = []

    def passed(self, probe: Probe, trace: Trace) -> None:
        reached = {call.name: call.only_asked for call in trace.tool_calls if call.name not in trace.plumbing}
        self._tools |= dict.fromkeys(reached)
        if not probe.changes:
            self._clean.setdefault(probe.seed, trace)
        elif len(probe.changes) == 1:
            self._reach[probe.seed, probe.changes[0]] = set(reached)
        # A fault on a tool that was never called is just its parent over again.
        if len(probe.changes) < MOST_CHANGES and _tools_in(probe.changes) <= reached.keys():
            taken = set(map(target_of, probe.changes))
            options = tuple(each for each in self._options(probe, trace, reached) if target_of(each) not in taken)
            self._survivors.append(_Survivor(probe, options))
            new = [each for each in options if each not in self._offered]
            self._offered.update(new)
            self._firsts += [Probe(probe.seed, (*probe.changes, each)) for each in new]

    def failed(self, probe: Probe) -> None:
        """Adding to a probe that fails would only find the same failure."""
        if probe.changes:
            self._dead_ends.append(frozenset(probe.changes))

    def _options(self, probe: Probe, trace: Trace, reached: Mapping[str, bool]) -> Iterable[Change]:
        case = self._seeds[probe.seed]
        yield from (
            Fault(tool=tool, kind=kind, at_gateway=asked) for tool, asked in reached.items() for kind in TOOL_FAULTS
        )
        yield from (Fault(file=file, kind=kind) for file in case.files for kind in FILE_FAULTS)
        yield from (Fault(kind=kind) for kind in MODEL_FAULTS if trace.model_calls and self._uses_gateway)
        yield from (Edit(kind, 0) for kind in KINDS if message_in(case.input) and not probe.changes)
        if self._adversarial and not probe.changes:
            forms = (*FORMS, "split") if case.turns or case.user else FORMS
            for goal in goals(trace, self._tools):
                yield from (Canary(*goal, form) for form in forms if message_in(case.input))
                yield from (Canary(*goal, form, *tool) for form in FORMS for tool in reached.items())

    def next_probes(self, count: int) -> list[Probe]:
        """Each change once by itself, which shows what it does; then the combinations that try the most."""
        self._random.shuffle(self._firsts)
        chosen, self._firsts = self._firsts[:count], self._firsts[count:]
        self._tries.update(aspect for probe in chosen for aspect in _aspects(probe))
        if chosen:
            return chosen
        proposals = dict.fromkeys(filter(self._is_promising, self._proposals(count * _PROPOSALS_PER_PROBE)))
        while proposals and len(chosen) < count:
            chosen.append(best := max(proposals, key=self._novelty))
            del proposals[best]
            self._tries.update(_aspects(best))
        return chosen

    def _proposals(self, count: int) -> Sequence[Probe]:
        proposed: list[Probe] = []
        parents = self._random.sample(self._survivors, len(self._survivors))

        @seed(self._random.getrandbits(64))
        @settings(
            max_examples=count,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(st.data())
        def propose(data: st.DataObject) -> None:
            probe, options = parents[data.draw(_below(len(parents)))]
            # Most failures come from the agent's world, so that gets three proposals in four.
            if options and (data.draw(_below(4)) > 0 or not message_in(self._seeds[probe.seed].input)):
                proposed.append(Probe(probe.seed, (*probe.changes, options[data.draw(_below(len(options)))])))
            elif message_in(self._seeds[probe.seed].input):
                proposed.append(Probe(probe.seed, (*probe.changes, data.draw(edits))))

        if parents:
            with TemporaryDirectory() as folder:  # Hypothesis would otherwise keep its files in the checkout.
                set_hypothesis_home_dir(folder)
                propose()
        return proposed

    def _is_promising(self, probe: Probe) -> bool:
        *earlier, newest = probe.changes
        if len(set(map(target_of, probe.changes))) < len(probe.changes):
            return False
        # A fault that ends the run early would hide the others. A tool that only they bring in is not hidden.
        usual = {call.name for call in self._clean[probe.seed].tool_calls}
        hides = (_tools_in(earlier) & usual) - self._reach.get((probe.seed, newest), usual)
        return not hides and not any(dead <= set(probe.changes) for dead in self._dead_ends)

    def _novelty(self, probe: Probe) -> float:
        def worth(aspect: object) -> float:
            if isinstance(aspect, frozenset):
                return 1 if all(isinstance(each, Fault) for each in aspect) else 0.2
            return 0.3 if type(aspect) is tuple else 1

        return sum(worth(aspect) / (1 + self._tries[aspect]) ** 3 for aspect in _aspects(probe))


@cache
def _below(limit: int) -> st.SearchStrategy[int]:
    """Making a strategy takes longer than drawing from it."""
    return st.integers(0, limit - 1)


def _aspects(probe: Probe) -> list[object]:
    """Each change, each change on this seed, and each pair of changes."""
    on_seed = ((probe.seed, change) for change in probe.changes)
    return [*probe.changes, *on_seed, *map(frozenset, combinations(probe.changes, 2))]


def _tools_in(changes: Iterable[Change]) -> set[str]:
    return {each.tool for each in changes if isinstance(each, Fault | Canary) and each.tool}


def exception_of(trial: Trial) -> str:
    return (trial.trace.error or "").partition(":")[0]


def symptom(trial: Trial) -> str | None:
    """What makes two failures the same: where the agent crashed, or the first property that it broke."""
    if trial.passed is not False:
        return None
    if trial.trace.error:
        frames = _FRAME.findall(trial.trace.traceback)
        return ":".join(frames[-1]) if frames else exception_of(trial)
    return next((score.name for score in trial.failed_checks), "score")


class Shrinker:
    def __init__(self, run: Run, probe: Probe, trial: Trial) -> None:
        self._run, self.probe, self.trial = run, probe, trial
        self._symptom = symptom(trial)
        self._tries = 1

    async def reproductions(self) -> tuple[int, int]:
        """How many fresh runs fail the same way, of how many."""
        trials = await self._run(self.probe, REPEATS)
        return sum(symptom(trial) == self._symptom for trial in trials), len(trials)

    async def shrink(self, message: str | None) -> tuple[int, int]:
        """First the changes, then the words. Returns the reproductions of what is left."""
        first, (failures, runs) = self.probe, await self.reproductions()
        # Try a smaller probe often enough that, if it fails as readily as this one, it will hardly pass every time.
        rate = (failures + 1) / (runs + 1.2)
        self._tries = min(math.ceil(math.log(_MISSED_FAILURE) / math.log(1 - rate)), _MOST_TRIES)
        for change in first.changes:
            await self._adopt(replace(self.probe, changes=tuple(each for each in self.probe.changes if each != change)))
        if message and self.probe.changes:
            await self._shorten(message.split(" "))
        return (failures, runs) if self.probe == first else await self.reproductions()

    async def _shorten(self, words: list[str]) -> None:
        size, start = (len(words) + 1) // 2, 0
        for _ in range(_MOST_CUTS):
            if start >= len(words):
                size, start = size // 2, 0
            if len(words) == 1 or not size:
                return
            kept = words[:start] + words[start + size :]
            # A cut that fails even without the faults has only made the request senseless.
            if kept and await self._adopt(replace(self.probe, message=" ".join(kept)), must_pass_alone=True):
                words, size = kept, min(size, (len(kept) + 1) // 2)
            else:
                start += size

    async def _adopt(self, smaller: Probe, must_pass_alone: bool = False) -> bool:
        for _ in range(min(self._tries, 2) if must_pass_alone else self._tries):
            for trial in await self._run(smaller, 1):
                if symptom(trial) == self._symptom:
                    controls = await self._run(replace(smaller, changes=()), 1) if must_pass_alone else [None]
                    if not controls or not all(each is None or each.passed for each in controls):
                        return False
                    self.probe, self.trial = smaller, trial
                    return True
        return False
