"""`pytest --agentlens SUITE`. Every pytest run imports this module, so it imports nothing until the option is used."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("agentlens").addoption(
        "--agentlens", action="append", default=[], metavar="SUITE", help="Run each case of this suite as a test."
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("agentlens"):
        from agentlens.pytest_plugin.cases import Suites

        config.pluginmanager.register(Suites(config))
