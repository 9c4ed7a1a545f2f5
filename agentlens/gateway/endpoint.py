"""Which trial a call through the gateway belongs to."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from agentlens.gateway.call_log import CallLog


@dataclass(eq=False)
class Endpoint:
    """The gateway as one process sees it."""

    env: dict[str, str]
    upstreams: dict[str, str]
    close: Callable[[], object]
    trials: dict[str, CallLog] = field(default_factory=dict)
    """Those under way, by the id that their calls may carry."""

    def enter(self, log: CallLog) -> str:
        self.trials[trial := os.urandom(16).hex()] = log
        return trial

    def log_for(self, trial: str | None) -> CallLog | None:
        if trial in self.trials:
            return self.trials[trial]
        if len(self.trials) == 1:
            return next(iter(self.trials.values()))
        for log in self.trials.values():
            log.ambiguous = True
        return None
