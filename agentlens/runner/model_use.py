"""Makes sure that --model had an effect, so that one model is never reported under another's name."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations

from agentlens.core.errors import UsageError
from agentlens.core.records import Trace
from agentlens.gateway.gateway import Gateway
from agentlens.runner.agents.base import Agent
from agentlens.sides.side import Side

_REMEDY = (
    "The gateway swaps a model only for another of the same provider, in calls that it can read. Or let the agent take "
    "it: a function as its `model` parameter, a program as `{model}` or AGENTLENS_MODEL."
)


def model_to_swap(side: Side, agent: Agent) -> str | None:
    return side.model if side.experiment.model_override and not getattr(agent, "takes_model", True) else None


def require_model_for_outputs(side: Side, gateway: Gateway) -> None:
    """The calls of a script that writes outputs do not pass the gateway."""
    if side.experiment.model_override and (outputs := getattr(side.subject.agent, "outputs", None)):
        from agentlens.runner.agents.programs import Launcher

        if not Launcher(side, gateway).takes_model(outputs.command):
            raise UsageError("Nothing would use --model. Give it to the script, as `{model}` or AGENTLENS_MODEL.")


def _goes_by(side: Side, models: set[str]) -> bool:
    name = str(side.model).partition("@http")[0].rpartition(":")[2]
    return any(name in model for model in models)


class ModelUse:
    def __init__(self) -> None:
        self._answered: defaultdict[Side, set[str]] = defaultdict(set)
        """For each side that has finished a trial, the models that answered it."""
        self._swapped: set[str | None] = set()
        self.misuse: str | None = None
        """What a trial found to be wrong with the command, such as a model that does not exist."""

    def notice(self, side: Side, trace: Trace) -> None:
        if side.experiment.model_override and not (trace.error or trace.fault):
            self._answered[side].update(call.model for call in trace.model_calls if call.api != "embeddings")
        if trace.model_calls and any(call.swapped for call in trace.model_calls):
            self._swapped.add(side.model)

    def require(self, agents: Mapping[Side, Agent]) -> None:
        for side, models in self._answered.items():
            is_resumed = not models and side.observations.called_model.any()
            if model_to_swap(side, agents[side]) and side.model not in self._swapped and not is_resumed:
                did = f"asked {', '.join(sorted(models))}" if models else "made no model call that the gateway saw"
                raise UsageError(f"Nothing used --model {side.experiment.model}: the agent {did}. {_REMEDY}")
        # A function may take `model`, or any keyword, and ignore it.
        handed = [
            side
            for side, models in self._answered.items()
            if models
            and not side.is_base
            and isinstance(side.subject.agent, str)
            and not model_to_swap(side, agents[side])
        ]
        for one, other in combinations(handed, 2):
            models = self._answered[one]
            are_aliases = all(_goes_by(side, models) for side in (one, other))
            if one.model != other.model and models == self._answered[other] and not are_aliases:
                raise UsageError(
                    f"The agent takes --model, but asked {', '.join(sorted(models))} for both {one.experiment.model} "
                    f"and {other.experiment.model}. Have it pass `model` on, or drop that parameter, so that the "
                    "gateway swaps the model."
                )
