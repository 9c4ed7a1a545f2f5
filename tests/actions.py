"""Runs workflows under act, against a loopback GitHub that also serves the private repository.

act cannot download other actions here, so checkout and the cache are stood in for by the few commands that they run.
"""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from github import APP
from repos import clean_env
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
ACT = shutil.which("act", path=f"{ROOT}/.tools/bin") or shutil.which("act")
needs_act = pytest.mark.skipif(not ACT, reason="act is not installed; .ci/run installs it")

CHECKOUT = "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1"
CACHE = "actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae"
CACHE_INPUTS = {"FOLDER": "path", "KEY": "key", "PREFIX": "restore-keys"}
STAND_INS = {
    "checkout": """
        find . -mindepth 1 -delete && git init -q && git remote add origin "$GITHUB_SERVER_URL/acme/shop"
        auth="Authorization: Basic $(printf x-access-token:%s "$TOKEN" | base64 -w0)"
        git -c http.extraheader="$auth" fetch -q --depth=1 origin "$CHECKED_OUT" && git checkout -q FETCH_HEAD
    """,
    # As on GitHub: the ref's own newest entry, or else the default branch's. A key can be saved only once.
    "cache/restore": """
        for ref in "$GITHUB_REF" refs/heads/main; do
          entry=$(ls -dt "$SCRATCH/cache/$ref/$PREFIX"* 2>/dev/null | head -1) || true
          if [ -n "$entry" ]; then cp -r "$entry" "$FOLDER"; break; fi
        done
    """,
    "cache/save": """
        entry="$SCRATCH/cache/$GITHUB_REF/$KEY"
        if [ -d "$FOLDER" ] && [ ! -e "$entry" ]; then mkdir -p "${entry%/*}" && cp -r "$FOLDER" "$entry"; fi
    """,
}

BYTECODE = ROOT / ".pytest_cache" / "bytecode"
# The real uv. Compiling the dependencies anew would take half of each job, so the jobs share their __pycache__ folders.
UV = """#!{python} -IS
import os, subprocess, sys
code = subprocess.call([{uv!r}, *sys.argv[1:]])
for folder, _, files in os.walk("env/lib") if "pins.txt" in sys.argv else ():
    if "__init__.py" in files and "/agentlens" not in folder:
        os.makedirs(kept := os.path.join({kept!r}, folder), exist_ok=True)
        os.symlink(kept, os.path.join(folder, "__pycache__"))
sys.exit(code)
"""


@dataclass
class Job:
    passed: bool
    log: str
    outputs: dict


class Actions:
    def __init__(self, project, hub):
        self.project, self.hub, self.scratch, self.runs = project, hub, project.root.parent, 0
        project.git("config", "uploadpack.allowAnySHA1InWant", "true")
        for name, script in STAND_INS.items():
            step = {"shell": "bash", "run": script, "env": {"TOKEN": "${{ github.token }}"}}
            step["env"] |= {variable: f"${{{{ inputs.{each} }}}}" for variable, each in CACHE_INPUTS.items()}
            action = {"name": name, "inputs": {each: {"default": ""} for each in CACHE_INPUTS.values()}}
            self._write(f"stand-ins/{name}/action.yml", action | {"runs": {"using": "composite", "steps": [step]}})
        wanted = ("agentlens", "suites", "action.yml", "gates.yaml", "pyproject.toml", "README.md")

        def ignore(folder, names):
            return [name for name in names if name == "__pycache__" or (folder == str(ROOT) and name not in wanted)]

        shutil.copytree(ROOT, self.scratch / "action", ignore=ignore)

    def _write(self, name, data):
        path = self.scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(data if isinstance(data, str) else yaml.safe_dump(data))
        return path

    def workflow(self, *uses, env=None):
        steps = [{"uses": "actions/checkout@v7"}]
        for index, inputs in enumerate(uses):
            inputs = {"suite": "suite.yaml", "gates": "gates.yaml", **inputs}
            steps.append({"id": f"lens{index}", "uses": "OWNER/agentlens@REF", "with": inputs})
        record = 'echo "$OUTPUTS" > "$SCRATCH/outputs.json"'
        steps.append({"if": "always()", "run": record, "env": {"OUTPUTS": "${{ toJSON(steps.lens0.outputs) }}"}})
        job = {"runs-on": "ubuntu-latest", "env": env or {}, "steps": steps}
        return yaml.safe_dump({"on": ["pull_request", "push", "workflow_dispatch"], "jobs": {"job": job}})

    def pull_request(self, workflow, files, token=APP):
        """Commits to the branch, and runs on its merge with main."""
        project = self.project
        project.git("checkout", "-q", *(["work"] if project.git("branch", "--list", "work") else ["-b", "work"]))
        self.hub.head = project.commit(files)
        stale_base = {"ref": "main", "sha": project.git("merge-base", "main", "work")}
        project.git("checkout", "-q", "--detach", "main")
        project.git("merge", "-q", "--no-ff", "--no-edit", "work")
        head = {"sha": self.hub.head, "ref": "work"}
        payload = {"number": 7, "pull_request": {"number": 7, "head": head, "base": stale_base}}
        job = self.run(workflow, "pull_request", payload, token)
        project.git("checkout", "-q", "main")
        return job

    def run(self, workflow, event, payload, token=APP):
        self.runs, self.attempt = self.runs + 1, 0
        self._last = workflow, event, payload, token, self.project.git("rev-parse", "HEAD")
        return self.run_again()

    def run_again(self):
        """The button "Re-run jobs"."""
        self.attempt += 1
        workflow, event, payload, token, commit = self._last
        payload = {
            "repository": {"full_name": "acme/shop", "default_branch": "main"},
            "ref": "refs/heads/main",
            **payload,
        }
        variables = {
            "GITHUB_API_URL": self.hub.api,
            "GITHUB_GRAPHQL_URL": f"{self.hub.url}/api/graphql",
            "GITHUB_SERVER_URL": self.hub.url,
            "GITHUB_REPOSITORY": "acme/shop",
            "GITHUB_RUN_ID": self.runs,
            "GITHUB_RUN_ATTEMPT": self.attempt,
            "CHECKED_OUT": commit,
            "SCRATCH": self.scratch,
        }
        actions = {"OWNER/agentlens@REF": "action"}
        actions |= dict.fromkeys((CACHE, "actions/cache@v5"), "stand-ins/cache")
        actions |= dict.fromkeys((CHECKOUT, "actions/checkout@v7"), "stand-ins/checkout")
        command = [
            ACT,
            event,
            "-W",
            self._write("workflow.yml", workflow),
            "-e",
            self._write("event.json", json.dumps(payload)),
        ]
        command += ["-P", "ubuntu-latest=-self-hosted", "-s", f"GITHUB_TOKEN={token}", "--no-skip-checkout"]
        command += ["--no-cache-server", "--artifact-server-addr=127.0.0.1", "--cache-server-addr=127.0.0.1"]
        command += [f"--action-cache-path={self.scratch}/act", *(f"--env={name}={v}" for name, v in variables.items())]
        command += [f"--local-repository={name}={self.scratch / folder}" for name, folder in actions.items()]
        env = clean_env(ACT_DISABLE_VERSION_CHECK="1")
        env["PATH"] = f"{self._runner_tools()}:{env['PATH']}"
        outputs = self._write("outputs.json", "{}")
        done = subprocess.run(command, cwd=self.project.root, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        print(done.stdout.decode())
        return Job(done.returncode == 0, done.stdout.decode(), json.loads(outputs.read_text()))

    def _runner_tools(self):
        tools = self.scratch / "tools"
        if not tools.exists():
            tools.mkdir()
            for name in ("python3", "python"):
                (tools / name).symlink_to(sys._base_executable)
            (tools / "uv").write_text(UV.format(python=sys._base_executable, uv=find_uv_bin(), kept=str(BYTECODE)))
            (tools / "uv").chmod(0o755)
        return tools

    def saved(self, ref):
        """The cache's entries of that ref, oldest first."""
        return sorted((self.scratch / "cache" / ref).glob("*"), key=lambda entry: entry.stat().st_mtime)

    @property
    def comments(self):
        return [comment["body"] for comment in self.hub.comments]
