"""Runs git without prompts, hooks or side effects on the user's index."""

import logging
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from agentlens.core.errors import NoVerdict

# Git sets these for a hook. Inherited, they would aim commands meant for a worktree at the user's checkout.
LOCATION_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
)
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
}
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
)


class GitFailed(NoVerdict):
    def __init__(self, command: str, folder: Path, detail: str) -> None:
        super().__init__(f"`git {command}` failed in {folder}:\n{detail}")
        self.detail = detail


class Git:
    """Git, run in one folder."""

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None, settings: Sequence[str] = ()) -> None:
        self._folder, self._settings = folder, (*_SETTINGS, *settings)
        self._env = {**_UNATTENDED, **(env or {})}

    def output(self, *args: str | Path, stdin: bytes = b"") -> bytes:
        from git.cmd import Git as GitPython  # 0.1 s, which a run outside a repository does not pay

        # GitPython can add variables but not remove them.
        unset = [f"-u{name}" for name in LOCATION_VARIABLES if name in os.environ and name not in self._env]
        settings = [word for setting in self._settings for word in ("-c", setting)]
        command = [*(["env", *unset] if unset else []), "git", "-C", str(self._folder), *settings, *map(str, args)]
        logging.getLogger(__name__).debug("git %s, in %s", " ".join(map(str, args)), self._folder)
        # In a session of its own, ssh has no terminal to ask on.
        running = GitPython().execute(
            command, as_process=True, istream=subprocess.PIPE, env=self._env, start_new_session=True
        )
        process = running.proc
        assert process is not None
        try:
            out, err = process.communicate(stdin)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            process.wait()
            raise
        if process.returncode:
            raise GitFailed(str(args[0]), self._folder, err.decode(errors="replace").strip())
        return bytes(out)

    def text(self, *args: str | Path) -> str:
        return os.fsdecode(self.output(*args)).removesuffix("\n")

    def attempt(self, *args: str | Path) -> str | None:
        """The output, or None where git answers with a failure."""
        try:
            return self.text(*args)
        except GitFailed:
            return None

    def records(self, command: str, *args: str | Path) -> list[str]:
        """The fields of a listing, safe for any file name."""
        return self.text(command, "-z", *args).split("\0")[:-1]

    def path(self, name: str) -> Path:
        """Where git keeps one of its own files."""
        return self._folder / self.text("rev-parse", "--git-path", name)
