"""Runs the real command in a fork of a process that has its libraries loaded, which takes most of a short run."""

import multiprocessing
import os
import sys
import tempfile
from multiprocessing import forkserver
from subprocess import CompletedProcess
from unittest.mock import patch

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["preloaded", "forked"])


def _command(arguments, cwd, env, outputs):
    from agentlens.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    for stream, path in zip((sys.stdout, sys.stderr), outputs, strict=True):
        os.dup2(os.open(path, os.O_WRONLY), stream.fileno())
    main(arguments, prog_name="agentlens")


def run(arguments, cwd, env):
    with patch.dict(os.environ, PYTHONPATH=os.path.dirname(__file__)):  # Before 3.13, it ignores our sys.path.
        forkserver.ensure_running()
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        process = _processes.Process(target=_command, args=(arguments, cwd, env, (out.name, err.name)))
        process.start()
        process.join()
        return CompletedProcess(arguments, process.exitcode, out.read(), err.read())
