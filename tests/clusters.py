"""A real Dask cluster on loopback."""

import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager


@contextmanager
def cluster(workers, folder, env=None):
    """Yields the scheduler's address and the workers' processes."""
    from distributed import Client  # Every test process would import it just to collect.

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(*arguments):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", str(port))
        processes = [start("worker", address, "--no-nanny", "--nthreads", "1") for _ in range(workers)]
        with Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=90)
        yield address, processes
