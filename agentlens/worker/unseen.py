"""Notes the model calls that do not pass the gateway, so that a trace never passes for complete without them."""

from __future__ import annotations

import os
import sys
from typing import Any
from weakref import WeakKeyDictionary

from agentlens.worker.model_apis import MEDIA, TEXT
from agentlens.worker.recording import Recording, current
from agentlens.worker.stand_ins import known_tools

OFFLINE = "AGENTLENS_OFFLINE"
"""This variable is set in a replay."""
NO_CALL_SEEN = "no model call passed the gateway, and the agent may have made some out of its sight"
"""Only a suspicion, which any call that the gateway does see lifts."""
_LOCAL_MODELS = ("transformers", "llama_cpp", "vllm", "mlx_lm", "gpt4all")

_notes: WeakKeyDictionary[Recording, dict[str, str]] = WeakKeyDictionary()
_lasting: dict[str, str] = {}
"""What holds for every later trial of this process."""


def quoted(text: str) -> str:
    """Reports show what is between backticks as code, and as nothing else."""
    return "`" + " ".join(text[:200].replace("`", "'").split()) + "`"


def note_call(kind: str, what: str, is_lasting: bool = False) -> None:
    """Raises in a replay, before the call is sent."""
    recording, is_offline = current(), os.environ.get(OFFLINE)
    notes = _lasting if is_lasting else _notes.setdefault(recording, {}) if recording else {}
    reason = f"the gateway cannot read the agent's {what}"
    if is_offline:
        notes["fault"] = f"{reason}, so no cassette holds it. Run without `--cassette-mode replay`"
        raise PermissionError(notes["fault"])
    if kind in (TEXT, MEDIA):
        notes["unseen" if kind == TEXT else "unpriced"] = reason


def note_program() -> None:
    """What another program sends cannot be watched from here."""
    if recording := current():
        _notes.setdefault(recording, {}).setdefault("unseen", NO_CALL_SEEN)


def noted(recording: Recording) -> dict[str, Any]:
    """Fields of the trace."""
    suspected = {"unseen": NO_CALL_SEEN} if any(name in sys.modules for name in _LOCAL_MODELS) else {}
    return {**suspected, **_notes.pop(recording, {}), **_lasting, "watched_tools": sorted(known_tools)}
