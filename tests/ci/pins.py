"""Writes the versions that the action installs. Those that still fit are kept, unless `--upgrade` is given."""

import subprocess
import sys
import tomllib
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
PINS = ROOT / "agentlens/ci/action/constraints.txt"


def write(file, *options):
    manifest = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = "\n".join(manifest["project"]["dependencies"] + manifest["build-system"]["requires"])
    command = [find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-config", "--universal", "--python-version=3.11"]
    command += ["--no-header", "--no-annotate", "--output-file", file, *options]
    subprocess.run(command, input=wanted, text=True, check=True)


if __name__ == "__main__":
    write(PINS, *sys.argv[1:])
