import shutil
from pathlib import Path

import pytest
from frameworks.clerk import Clerk
from shops import GATES

INSTALLED = Path(__file__).parents[2] / ".frameworks"
APPS = Path(__file__).parent / "apps"
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
}


class App:
    """A repository with one framework's app, and that framework's environment as its own."""

    def __init__(self, project, clerk, name):
        self.project, self.clerk, self.env = project, clerk, clerk.env | NO_TELEMETRY
        (source,) = APPS.glob(f"with_{name}.*")
        shutil.copy(source, project.root / f"app{source.suffix}")
        for shared in ("shop.py", "mcp_server.py"):
            shutil.copy(APPS / shared, project.root)
        self.env["VIRTUAL_ENV"] = str(INSTALLED / ("crewai" if name == "crewai" else "python"))
        self.env["XDG_DATA_HOME"] = str(project.root.parent / "data")
        # LlamaIndex would download the vocabulary that it ships.
        self.env["TIKTOKEN_CACHE_DIR"] = str(next(INSTALLED.glob("python/lib/*/*/llama_index/core/_static/tiktoken*")))
        if name == "vercel":
            (project.root / "node_modules").symlink_to(INSTALLED / "node_modules")
        project.write({"gates.yaml": GATES, ".gitignore": "node_modules\n__pycache__\n"})

    def agentlens(self, *arguments):
        return self.project.agentlens(*arguments, env=self.env)


@pytest.fixture
def app(project):
    with Clerk() as clerk:
        yield lambda name: App(project, clerk, name)
