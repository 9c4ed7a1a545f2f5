import pytest
from hypothesis import settings
from model_server import Model
from repos import Project

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def model():
    with Model() as server:
        yield server
