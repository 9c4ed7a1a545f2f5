"""How a side's pytest is called."""

import json
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.sides.checkout import Checkout
from agentlens.sides.environment import Environment
from agentlens.sides.paths import counterpart


def tests_path(checkout: Checkout, written: str) -> Path:
    """In the checkout. It is looked for from the suite's folder, then from the working directory."""
    places = [(folder / written).resolve() for folder in (checkout.suite.home, checkout.cwd)]
    found = next((place for place in places if place.exists()), None)
    if found is None or not found.is_relative_to(checkout.root):
        raise UsageError(
            f"{checkout.relative(checkout.suite.path)}: `{written}` is no file or folder of this project. "
            "Give `pytest` the path of the tests, and choose among them with --case or --tag."
        )
    return found


def variables(where: Environment, path: Path, configuration: Path | None = None) -> dict[str, str]:
    """For `worker.pytest_session`. The paths are the checkout's."""
    arguments = [str(counterpart(path, where.checkout, where.root))]
    arguments += ["-c", str(counterpart(configuration, where.checkout, where.root))] if configuration else []
    return {"AGENTLENS_PYTEST": json.dumps({"tree": str(where.root), "arguments": arguments})}
