"""A store that came from the job's cache may cost runs if it is damaged, but must not cost the verdict."""

import shutil
from pathlib import Path

import msgspec

from agentlens.ci.action import inputs
from agentlens.core.errors import AgentLensError
from agentlens.store import open_store


def set_aside_if_damaged() -> str | None:
    """What was wrong with it, if it was moved. It goes out of the cached folder, so that it is not saved again."""
    path = Path(inputs.text("working-directory"), inputs.text("db"))
    if not (path.is_file() and inputs.text("db-from-cache").lower() == "true"):
        return None
    try:
        with open_store(str(path)) as store:
            damage = store.damage()
    except (AgentLensError, msgspec.DecodeError, UnicodeDecodeError) as error:
        damage = str(error).partition(" It was left")[0].partition(" The trials stored")[0]
    for suffix in ("", "-wal", "-shm") if damage else ():
        if (part := Path(f"{path}{suffix}")).exists():
            shutil.move(part, inputs.step_file(f"damaged.db{suffix}"))
    return damage
