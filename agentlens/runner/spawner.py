"""Starts programs for the runner, and kills each with its descendants when the runner lets go of it, even by kill -9.

It is their parent, so no kill of the runner can come between a program's start and its being known here. Run by path,
with a socket as standard input, on which each program's own socket and three streams arrive.
"""

import json
import os
import signal
import socket
import subprocess
from contextlib import suppress
from threading import Thread


def _supervise(descriptor: int, stdin: int, stdout: int, stderr: int) -> None:
    """Reads what to start. Answers with a line for the process id, or the error, and later one for the exit code."""

    def tell(news: object) -> None:
        with suppress(OSError):
            control.sendall(json.dumps(news).encode() + b"\n")

    with socket.socket(fileno=descriptor) as control, control.makefile("rb") as orders:
        try:
            argv, cwd, env = json.loads(orders.readline())
            program = subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except (OSError, ValueError) as error:
            tell([error.errno, error.strerror] if isinstance(error, OSError) else [None, str(error)])
            return
        finally:
            for stream in (stdin, stdout, stderr):
                os.close(stream)
        tell(program.pid)
        Thread(target=lambda: tell(program.wait())).start()
        with suppress(OSError):
            orders.read()
        with suppress(OSError):
            os.killpg(program.pid, signal.SIGKILL)


if __name__ == "__main__":
    runner = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(runner, 1, 4)[1]:
        Thread(target=_supervise, args=descriptors).start()
