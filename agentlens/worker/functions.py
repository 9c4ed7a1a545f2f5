"""The suite's own evaluators, loaded once and called for each request."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from agentlens.worker import results
from agentlens.worker.awaiter import Awaiter
from agentlens.worker.plain import plain
from agentlens.worker.targets import accepted, resolve_callable


class Functions:
    takes_model = False

    def __init__(self, settings: dict[str, Any]) -> None:
        self._functions = {target: resolve_callable(target) for target in settings["functions"]}

    def begin(self, slots: int) -> None:
        self._awaiter = Awaiter(slots > 1)

    def trial(self, request: dict[str, Any]) -> dict[str, Any]:
        function = self._functions[request["function"]]
        try:
            result = self._awaiter.settle(function(**accepted(function, request["arguments"])))
            return {"output": True if result is None and _only_asserts(function) else plain(result)}
        except AssertionError as error:
            return {"output": {"passed": False, "reason": str(error) or _failed_line(error)}}
        except BaseException as error:
            return results.raised(error)


@functools.cache
def _only_asserts(function: Callable[..., Any]) -> bool:
    """Such a function passes by returning, as a test does. Any other that returns nothing has forgotten to."""
    import ast
    import textwrap

    nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    returns = any(isinstance(node, ast.Return) and node.value for node in nodes)
    return not returns and any(isinstance(node, ast.Assert) for node in nodes)


def _failed_line(error: AssertionError) -> str:
    import traceback

    return f"failed: {traceback.extract_tb(error.__traceback__)[-1].line}"
