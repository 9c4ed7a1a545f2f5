"""Tests that any runner reports as JUnit XML. Each repetition is one more run of all of them."""

from agentlens.core.errors import UsageError
from agentlens.core.records import Trace
from agentlens.runner.agents.base import LoadFailure
from agentlens.runner.agents.outputs import OutputsAgent
from agentlens.runner.agents.programs import Launcher
from agentlens.runner.child import Child
from agentlens.sides.project_tests import junit_run
from agentlens.suite.model import JUnit, Outputs


class JUnitAgent(OutputsAgent):
    missing = "the command reported no such test in {path}"

    def __init__(self, junit: JUnit, launcher: Launcher) -> None:
        super().__init__(Outputs(command=junit.command, path=junit.path), launcher)
        self._junit, self.takes_model = junit, launcher.takes_model(junit.command)

    async def _generate(self) -> dict[str, Trace]:
        launcher, junit = self._launcher, self._junit
        launcher.state.restore()
        junit_run.clear(junit, launcher.where)
        env = {**launcher.env, **junit_run.VARIABLES}
        child = await Child.start(launcher.argv(junit.command), launcher.where.cwd, env)
        if not await child.wait(timeout_s := launcher.timeout_s * len(self._ids)):
            raise LoadFailure(f"the command did not end within {timeout_s:g} s\n{child.printed}")
        try:
            results = junit_run.results_of(junit, launcher.where, child.failure, child.printed)
        except UsageError as error:
            raise LoadFailure(str(error).replace(f"{launcher.where.root}/", "")) from None
        return {result.id: result.trace for result in results}
