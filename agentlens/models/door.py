"""Which trial a call through the gateway belongs to."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from agentlens.models.ledger import Ledger


@dataclass(eq=False)
class Door:
    """The gateway as one process sees it."""

    env: dict[str, str]
    upstreams: dict[str, str]
    close: Callable[[], object]
    trials: dict[str, Ledger] = field(default_factory=dict)
    """Those under way, by the id that their calls may carry."""

    def enter(self, ledger: Ledger) -> str:
        self.trials[trial := os.urandom(16).hex()] = ledger
        return trial

    def ledger_for(self, trial: str | None) -> Ledger | None:
        if trial in self.trials:
            return self.trials[trial]
        if len(self.trials) == 1:
            return next(iter(self.trials.values()))
        for ledger in self.trials.values():
            ledger.ambiguous = True
        return None
