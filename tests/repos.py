"""Real git repositories, and the real command, for tests."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import forked

from agentlens.store import open_store

COMMAND = [sys.executable, "-m", "agentlens"]


def clean_env(**extra):
    """The tests' own CI and virtual environment must not look like the user's."""
    hidden = ("GITHUB_", "GITLAB_", "CI", "AGENTLENS_", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "GIT_")
    hidden += ("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "AZURE_", "AWS_", "GROQ_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "tests", f"GIT_{role}_EMAIL": "tests@example.com"}
    return env | extra


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str
    report: dict | None

    @property
    def output(self):
        return self.stdout + self.stderr

    def named(self, section, name):
        return next(row for row in self.report[section] if row.get("name", row.get("id")) == name)

    def cases(self, status):
        return [case["id"] for case in self.report["cases"] if case["status"] == status]


class Project:
    def __init__(self, root: Path):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        if not (root / ".git").exists():
            self.git("init", "-q", "-b", "main")

    def git(self, *args):
        command = ["git", "-c", "protocol.file.allow=always", *map(str, args)]
        done = subprocess.run(command, cwd=self.root, env=clean_env(), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"))

    def replace(self, name, old, new):
        path = self.root / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "change")
        return self.git("rev-parse", "HEAD")

    def trials(self, experiment=1):
        """The first repetition of each case."""
        with open_store(str(self.root / ".agentlens/agentlens.db")) as store:
            return {trial.case: trial for trial in store.trials(store.find(str(experiment))) if not trial.repetition}

    def written(self):
        """Everything in AgentLens's own folder, as text."""
        files = (path for path in (self.root / ".agentlens").rglob("*") if path.is_file())
        return "".join(path.read_bytes().decode(errors="replace") for path in files)

    def agentlens(self, *args, cwd=".", env=None):
        args = list(map(str, args))
        report = self.root.parent / f"{self.root.name}-report.json"
        report.unlink(missing_ok=True)
        if args[0] in ("check", "run", "compare", "rescore", "merge") and "--json" not in args:
            args += ["--json", str(report)]
        where = {"cwd": self.root / cwd, "env": clean_env(**(env or {}))}
        if any(
            name.startswith(("PYTHON", "LC_", "LANG")) for name in env or ()
        ):  # An interpreter reads these at its start.
            done = subprocess.run(COMMAND + args, **where, capture_output=True, text=True)
        else:
            done = forked.run(args, **where)
        assert "agentlens/cli/" not in done.stderr, done.stderr
        return Result(
            done.returncode, done.stdout, done.stderr, json.loads(report.read_text()) if report.exists() else None
        )
