"""The repository of someone who follows the docs: project/ has the agents and files that the examples name."""

import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from repos import Project, Result, clean_env

AGENT = "src/support/agent.py"


class Shop(Project):
    def __init__(self, root):
        shutil.copytree(Path(__file__).with_name("project"), root, ignore=shutil.ignore_patterns("__pycache__"))
        super().__init__(root)
        self.commit()
        self.env = clean_env()
        self.env["PATH"] = f"{Path(sys.executable).parent}:{self.env['PATH']}"

    def shell(self, script, **env):
        done = subprocess.run(
            ["bash", "-ec", script], cwd=self.root, env=self.env | env, capture_output=True, text=True
        )
        print(script, done.stdout, done.stderr, sep="\n")
        return Result(done.returncode, done.stdout, done.stderr, None)

    def run(self, example, env=None, **keys):
        """Runs the example as a suite, with the keys that it lacks. Returns the trials by case."""
        self.write_suite(example, **keys)
        result = self.agentlens("run", "suite.yaml", "--name", "example", env=env)
        assert result.code == 0, result.output
        return self.trials("example")

    def write_suite(self, example, **keys):
        self.write({"suite.yaml": example + (yaml.safe_dump(keys) if keys else "")})

    def check(self, gates):
        self.write({"gates.yaml": gates})
        return self.agentlens("check", "suites/support.yaml", "--gates", "gates.yaml")

    def break_refunds(self):
        """Breaks the cases `refund` and `refund-old-order`."""
        self.replace(AGENT, " for order {order}", "")

    def require_install(self):
        """From this commit on, the agent loads only where the project is installed."""
        self.replace(AGENT, "import re\n", "import importlib.metadata, re\nimportlib.metadata.version('shop')\n")
        self.commit()

    def read(self, name):
        return (self.root / name).read_text()
