"""A real PostgreSQL server, for one test."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from processes import wait_for

TOOLS = Path(__file__).parents[1] / ".tools/bin"


@contextmanager
def postgres_server():
    programs = Path(shutil.which("initdb", path=TOOLS) or shutil.which("initdb") or "").resolve().parent
    if not (programs / "initdb").exists():
        pytest.skip("PostgreSQL is not installed; .ci/run installs it")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    # It refuses to run as root. In a user namespace, it is someone else and can still reach the same files.
    user = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [*user, programs / "initdb", "-D", folder, "-U", "lens", "-A", "trust", "-E", "UTF8", "-N"], check=True
        )
        with subprocess.Popen(
            [*user, programs / "postgres", "-D", folder, "-h", "127.0.0.1", "-p", port, "-k", ""]
        ) as server:
            try:
                wait_for(
                    lambda: subprocess.run([programs / "pg_isready", "-h", "127.0.0.1", "-p", port]).returncode == 0
                )
                yield f"postgresql://lens@127.0.0.1:{port}/postgres"
            finally:
                server.terminate()
