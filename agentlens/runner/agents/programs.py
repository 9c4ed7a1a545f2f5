"""What the agents that are programs share: finding their files in a side's tree, and their environment."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec

from agentlens.core.records import Trace
from agentlens.gateway.gateway import SWITCHED_OFF, Endpoint, Gateway
from agentlens.runner.agents.base import LoadFailure
from agentlens.runner.child import Child
from agentlens.sides.arguments import arguments_in, program_variables
from agentlens.sides.git import Git
from agentlens.sides.side import Side
from agentlens.sides.state import State
from agentlens.worker.results import is_described, returned
from agentlens.worker.unseen import NO_CALL_SEEN

BUILD_TIMEOUT_S = 1800
_PACKAGES = {"node_modules", ".venv", "venv"}


class Launcher:
    def __init__(self, side: Side, gateway: Gateway) -> None:
        self.where, self.suite, self.timeout_s = side.environment, side.checkout.suite, side.checkout.suite.timeout_s
        self._side, self._gateway, self._model = side, gateway, side.model or ""
        self._own = program_variables(self.where, self._model, side.subject.params)
        self._may_set = cache(self._is_unknown_to_project)

    @property
    def state(self) -> State:
        return self._side.state

    @cached_property
    def env(self) -> Mapping[str, str]:
        return {**self._side.env, **self._own}

    def argv(self, words: Sequence[str], own_files: Collection[str] = ()) -> list[str]:
        return arguments_in(self.where, words, self._model, own_files)

    def require(self, words: Sequence[str]) -> dict[str, str]:
        program = self.argv(words)[0]
        if not shutil.which(program, path=self.env["PATH"]):
            raise LoadFailure(f"`{words[0]}` is neither on PATH nor an executable file of the project")
        where = self.where
        carried = [folder / path for path in self.suite.carry for folder in (where.cwd, where.suite_folder, where.root)]
        # The first of the project's files in the command is its code; a package's own launcher is not.
        script = next((Path(word) for word in self.argv(words) if Path(word).is_relative_to(where.root)), None)
        is_carried = script and any(map(script.is_relative_to, carried)) and not _PACKAGES.intersection(script.parts)
        if script and is_carried and self._side.is_base and not self._side.subject.build:
            raise LoadFailure(
                f"`{script.relative_to(where.root)}` is carried over from the candidate, so both sides would run the "
                "same code. Make it on each side with `build: [COMMAND]`, and take it out of `carry`."
            )
        return {"program": words[0]}

    async def build(self, words: Sequence[str]) -> None:
        self.require(words)
        # With the user's own caches, which make a build quick and hold no answers.
        env = {**self._side.checkout.env, **self._side.checkout.install_env, **self.where.env, **self._own}
        child = await Child.start(self.argv(words), self.where.cwd, env)
        if not await child.wait(BUILD_TIMEOUT_S) or child.failure:
            raise LoadFailure(f"`{' '.join(words)}` failed: {child.failure}\n{child.printed}")

    def takes_model(self, words: Sequence[str]) -> bool:
        """Whether a program that is started so can know of --model. Looked into only if that was given."""
        return (
            not self._side.experiment.model_override or "{model}" in str(words) or not self._may_set("AGENTLENS_MODEL")
        )

    def open_endpoint(self) -> Endpoint | None:
        return self._gateway.open_endpoint(self._may_set)

    @cached_property
    def untraced_env(self) -> Mapping[str, str]:
        """For a program whose calls belong to no trial. A replay has no answers for them, and must not let them out."""
        endpoint = self.open_endpoint() if self._gateway.broker.reuse.is_offline else None
        return {**self.env, **(endpoint.env if endpoint else {})}

    def _is_unknown_to_project(self, variable: str) -> bool:
        """Code or a .env file that names an unset base URL may have its own default, which ours would displace."""
        folders = {self.where.cwd, self.where.root, self.where.checkout}
        if any(
            variable.encode() in path.read_bytes()
            for folder in folders
            for path in folder.glob(".env*")
            if path.is_file()
        ):
            return False
        return not Git(self.where.root).attempt("grep", "-lIF", "--untracked", variable, "--", ":!*.md")

    def trace_of(self, value: Any, **measured: Any) -> Trace:
        """A program may describe its own run, as a Python agent does."""
        unseen = NO_CALL_SEEN if self.suite.gateway else SWITCHED_OFF
        try:
            fields = {**returned(value, self.suite.metrics), **measured, "unseen": unseen}
            return msgspec.convert(fields, Trace, strict=False)
        except (msgspec.ValidationError, AttributeError, LookupError, TypeError) as error:
            return Trace(error=f"the agent reported its run in the wrong form: {error}", **measured)

    def output_in(self, text: str) -> Any:
        """Text stays text, unless it is a JSON description of the run."""
        text = text.removesuffix("\n").removesuffix("\r")
        if text.startswith("{") and '"output"' in text:
            try:
                data = msgspec.json.decode(text)
            except (msgspec.DecodeError, RecursionError):
                return text
            return data if is_described(data, self.suite.metrics) else text
        return text
