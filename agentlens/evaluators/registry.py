"""Evaluators by the name that a suite gives them: built in, or installed as a plugin."""

from typing import TYPE_CHECKING

from agentlens.core.errors import UsageError
from agentlens.evaluators.base import Evaluator
from agentlens.evaluators.budgets import MaxCost, MaxLatency, MaxSteps, MaxTurns, NoError, Workflow
from agentlens.evaluators.judges import Faithfulness, Judge, Pairwise, Rubric
from agentlens.evaluators.numbers import Number
from agentlens.evaluators.patterns import Regex
from agentlens.evaluators.promptfoo import Promptfoo
from agentlens.evaluators.retrieval import ContextPrecision, ContextRecall
from agentlens.evaluators.similarity import Bleu, Rouge, Similar
from agentlens.evaluators.state import State
from agentlens.evaluators.structure import JsonSchema, RequiredFields
from agentlens.evaluators.text import Contains, EditDistance, ExactMatch, Label, SameAnswer, StartsWith
from agentlens.evaluators.tool_sequence import ToolSequence
from agentlens.evaluators.workspace import FilesChanged, Verify

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

ENTRY_POINT_GROUP = "agentlens.evaluators"

BUILT_IN: dict[str, type[Evaluator]] = {
    "no_error": NoError,
    "exact_match": ExactMatch,
    "same_answer": SameAnswer,
    "contains": Contains,
    "starts_with": StartsWith,
    "regex": Regex,
    "json_schema": JsonSchema,
    "required_fields": RequiredFields,
    "label": Label,
    "number": Number,
    "edit_distance": EditDistance,
    "tool_sequence": ToolSequence,
    "state": State,
    "context_recall": ContextRecall,
    "context_precision": ContextPrecision,
    "max_steps": MaxSteps,
    "max_latency_ms": MaxLatency,
    "max_cost_usd": MaxCost,
    "max_turns": MaxTurns,
    "workflow": Workflow,
    "files_changed": FilesChanged,
    "verify": Verify,
    "judge": Judge,
    "rubric": Rubric,
    "faithfulness": Faithfulness,
    "pairwise": Pairwise,
    "similar": Similar,
    "rouge": Rouge,
    "bleu": Bleu,
    "promptfoo": Promptfoo,
}

_loaded_plugins: dict[str, type[Evaluator]] = {}


def find(kind: str) -> type[Evaluator] | None:
    """Raises UsageError when a plugin claims `kind` but does not work."""
    return BUILT_IN.get(kind) or _loaded_plugins.get(kind) or _load_plugin(kind)


def kinds() -> list[str]:
    """Every name that `find` knows. No plugin is imported."""
    return sorted({*BUILT_IN, *_plugins().names})


def _plugins() -> "EntryPoints":
    # Importing this and reading every installed package's metadata takes tens of milliseconds.
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)


def _load_plugin(kind: str) -> type[Evaluator] | None:
    claims = {entry.value: entry for entry in _plugins().select(name=kind)}
    if not claims:
        return None
    if len(claims) > 1:
        raise UsageError(
            f"The evaluator `{kind}` is provided by {' and '.join(sorted(claims))}. Uninstall all but one."
        )
    (entry,) = claims.values()
    plugin = f"The evaluator `{kind}` ({entry.value}, from the package {entry.dist.name if entry.dist else 'unknown'})"
    try:
        loaded = entry.load()
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"{plugin} cannot be loaded: {type(error).__name__}: {error}. Repair or reinstall that package."
        ) from error
    if not (isinstance(loaded, type) and issubclass(loaded, Evaluator)):
        raise UsageError(f"{plugin} must be a subclass of agentlens.evaluators.base.Evaluator.")
    _loaded_plugins[kind] = loaded
    return loaded
