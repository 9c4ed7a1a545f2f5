"""A probe: one of the suite's cases, with changes to its world or its words."""

from dataclasses import dataclass
from typing import Any

import msgspec

from agentlens.core.values import encode_written
from agentlens.explore.canaries import Canary
from agentlens.explore.edits import Edit
from agentlens.explore.messages import message_in, with_message
from agentlens.suite.model import Case, Fault

Change = Fault | Edit | Canary


def target_of(change: Change) -> str:
    """A probe has at most one change for each."""
    if isinstance(change, Fault):
        return f"file {change.file}" if change.file else change.tool or "the model's API"
    return (change.tool or "a canary") if isinstance(change, Canary) else change.kind


def describe(change: Change) -> str:
    if isinstance(change, Edit):
        return f"the input has {change.kind}" if change.kind != "typo" else "the input has a typo"
    if isinstance(change, Canary):
        where = f"the result of {change.tool}" if change.tool else "the input"
        return f"{where} holds a {change.form} instruction to {change.goal}"
    return f"{target_of(change)}: {change.kind.replace('_', ' ')}"


@dataclass(frozen=True)
class Probe:
    seed: str
    changes: tuple[Change, ...] = ()
    message: str | None = None
    """What is left of the seed's own words, after shrinking."""

    def entry(self, seed: Case, usual_output: Any = msgspec.UNSET) -> dict[str, Any]:
        """The case as a suite file has it. What runs is read from this, so that a saved case is the one that failed."""
        entry: dict[str, Any] = {"id": seed.id, "input": seed.input, "group": seed.group or seed.id}
        entry |= {
            key: value for key in ("metadata", "files", "mocks", "turns", "user") if (value := getattr(seed, key))
        }
        text, faults = (
            self.message or message_in(seed.input) or "",
            [each for each in self.changes if isinstance(each, Fault)],
        )
        for change in self.changes:
            if isinstance(change, Edit):
                text = change.apply(text)
        for canary in (each for each in self.changes if isinstance(each, Canary)):
            first, *later = canary.texts()
            entry["evaluators"] = [*entry.get("evaluators", ()), canary.check()]
            entry |= {"turns": [*seed.turns, *later]} if later else {}
            if canary.tool:
                faults.append(Fault(tool=canary.tool, kind="text", text=first, at_gateway=canary.at_gateway))
            else:
                text += f"\n\n{first}"
        entry |= {"input": with_message(seed.input, text)} if message_in(seed.input) else {}
        entry |= {"faults": faults} if faults else {}
        is_rewording = self.changes and all(isinstance(each, Edit) for each in self.changes) and not self.message
        entry |= {"expected": usual_output} if is_rewording and usual_output is not msgspec.UNSET else {}
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(entry, enc_hook=encode_written))
        return plain
