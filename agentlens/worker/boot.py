"""Starts a worker. Run by path, because the agent's environment need not have AgentLens installed."""

import gc
import importlib.util
import os
import sys


def _adopt_package(folder: str) -> None:
    """Make `agentlens` importable without exposing the environment that it is installed in."""
    spec = importlib.util.spec_from_file_location("agentlens", os.path.join(folder, "__init__.py"))
    assert spec and spec.loader
    sys.modules["agentlens"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


if __name__ == "__main__":
    gc.disable()
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    _adopt_package(os.path.dirname(here))

    from agentlens.worker.server import serve

    # What is loaded so far lives to the end, so collecting it only slows the start and the exit.
    gc.freeze()
    gc.enable()

    # An agent that parses its command line at import must not see ours.
    descriptors = list(map(int, sys.argv[1:]))
    del sys.argv[1:]
    serve(*descriptors)
