"""What one run of a command that writes JUnit XML says of each test."""

from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.core.junit import PASSED, Result, read_junit
from agentlens.core.records import Trace
from agentlens.sides.environment import Environment
from agentlens.suite.model import JUnit

EXIT_CODE = "(exit code)"
"""A case for the failures that the XML leaves out, such as that of a hook."""
VARIABLES = {
    "JEST_JUNIT_REPORT_TEST_SUITE_ERRORS": "true",
    "JEST_JUNIT_TEST_CASE_PROPERTIES_DIR": str(Path(__file__).parent),
    "JEST_JUNIT_TEST_CASE_PROPERTIES_JSON_FILE": "jest_todo.cjs",
}
"""Otherwise jest-junit says nothing of a file that does not load, or of a test that is still to do."""


def _reports(junit: JUnit, where: Environment) -> list[Path]:
    if not (where.cwd / junit.path).resolve().is_relative_to(where.root.resolve()) or Path(junit.path).is_absolute():
        raise UsageError(f"`{junit.path}` must be a relative path within the repository, or both sides would share it.")
    return sorted(path for path in where.cwd.glob(junit.path) if path.is_file())


def clear(junit: JUnit, where: Environment) -> None:
    """An old report must not stand in for one that is no longer written."""
    for path in _reports(junit, where):
        path.unlink()
    if "*" not in (folder := Path(junit.path).parent).as_posix():
        (where.cwd / folder).mkdir(parents=True, exist_ok=True)


def results_of(junit: JUnit, where: Environment, failure: str | None, printed: str) -> list[Result]:
    """`failure` is how the command ended, if not well. Raises UsageError."""
    if not (paths := _reports(junit, where)):
        raise UsageError(f"the command wrote no `{junit.path}`{f', and {failure}' if failure else ''}.\n{printed}")
    results, unlisted_failures = read_junit(paths, where.root)
    if not results:
        raise UsageError(f"`{junit.path}` lists no test.\n{printed}")
    output = PASSED
    if unlisted_failures or (failure and not any(result.is_failure for result in results)):
        output = f"failed: {failure or 'something failed'}, for a reason that `{junit.path}` does not show"
    elif all(result.trace.output != PASSED for result in results):
        output = "failed: no test passed"
    trace = Trace(output=output, printed="" if output == PASSED else printed)
    return [*results, Result(EXIT_CODE, "", trace, is_failure=False, is_unloaded=False)]
