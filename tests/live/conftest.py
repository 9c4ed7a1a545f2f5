import socket
import subprocess
import time
from pathlib import Path

import pytest

LIVE = Path(__file__).parents[2] / ".live/bin"


class RealModel:
    name = "HuggingFaceTB/SmolLM2-360M-Instruct"
    python = LIVE / "python"

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.env = {"VLLM_BASE_URL": f"http://127.0.0.1:{port}/v1"}
        command = [
            LIVE / "transformers",
            "serve",
            self.name,
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
            "--dtype",
            "float32",
        ]
        self._process = subprocess.Popen(command)
        deadline = time.monotonic() + 900
        while True:
            assert self._process.poll() is None and time.monotonic() < deadline, "the model server did not start"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.5)

    def stop(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture
def real_model():
    model = RealModel()
    yield model
    model.stop()


@pytest.fixture
def live_python():
    return RealModel.python
