"""The tutorial from its first line to its last, on the real framework and a loopback model."""

import subprocess
import sys
from pathlib import Path

from docs.examples import commands, runs
from frameworks.clerk import Clerk
from repos import clean_env

IDENTITY = {f"GIT_{role}_{field}": "reader" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}


@runs(
    install="tutorial#1-start-with-an-agent",
    app="tutorial#1-start-with-an-agent/2",
    init="tutorial#2-say-what-must-hold",
    suite="tutorial#2-say-what-must-hold/2",
    run="tutorial#3-run-it",
    harmless="tutorial#4-make-a-harmless-change",
    breaking="tutorial#5-break-it",
    blame="tutorial#6-decide",
    accept="tutorial#6-decide/2",
)
def test_the_tutorial(tmp_path, install, app, init, suite, run, harmless, breaking, blame, accept):
    with Clerk() as clerk:
        env = clean_env() | clerk.env | IDENTITY
        env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"

        def shell(script, code=0):
            """What it printed, and the model calls that it took."""
            before, script = len(clerk.requests), "\n".join(commands(script.splitlines()))
            done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
            print(script, done.stdout, done.stderr, sep="\n")
            assert done.returncode == code
            return done.stdout, len(clerk.requests) - before

        shell(install)
        (tmp_path / "app.py").write_text(app)
        assert "Found the agent app:agent" in shell(init)[0]
        (tmp_path / "suites/starter.yaml").write_text(suite)
        assert "100" in shell(run)[0]
        assert shell(harmless)[1] == 0
        assert "1 case broke (`delayed`)" in shell(breaking, code=1)[0]
        blamed, _ = shell(blame)
        assert 'return "shipped"' in blamed and "STATUSES =" not in blamed
        assert shell(accept)[1] == 0
        assert len(clerk.requests) <= 100
