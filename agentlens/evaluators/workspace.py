"""Evaluators of what a command did to its workspace."""

from fnmatch import fnmatchcase
from typing import Annotated, ClassVar

from msgspec import Meta

from agentlens.evaluators.base import Evaluator, Outcome, Sample
from agentlens.evaluators.reasons import listing


class FilesChanged(Evaluator, frozen=True, kw_only=True):
    """Which files were written, added or removed. Entries are globs, in which `*` crosses folders."""

    shorthand: ClassVar[str | None] = "include"

    include: tuple[str, ...] = ()
    only: tuple[str, ...] | None = None
    forbidden: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (self.include or self.forbidden) and self.only is None:
            raise ValueError("give `include`, `only` or `forbidden`")

    def evaluate(self, sample: Sample) -> Outcome:
        changed = list(sample.trace.files)

        def matching(patterns: tuple[str, ...]) -> set[str]:
            return {name for name in changed for pattern in patterns if fnmatchcase(name, pattern)}

        allowed = set(changed) if self.only is None else matching(self.only + self.include)
        problems = [f"did not change {pattern}" for pattern in self.include if not matching((pattern,))]
        problems += [f"changed {name}" for name in sorted(matching(self.forbidden) | set(changed) - allowed)]
        return Outcome(
            float(not problems), not problems, listing(problems, 6) or f"changed {listing(changed, 6) or 'no file'}"
        )


class Verify(Evaluator, frozen=True, kw_only=True):
    """A command, run in the workspace afterwards, exits 0."""

    shorthand: ClassVar[str | None] = "command"

    command: Annotated[tuple[str, ...], Meta(min_length=1)]

    async def evaluate(self, sample: Sample) -> Outcome:
        failure, printed = await sample.services.run(self.command)
        reason = f"`{' '.join(self.command)}`: {failure or 'the process exited with code 0'}"
        return Outcome(float(not failure), not failure, f"{reason}: {printed.strip()[-400:]}" if failure else reason)
