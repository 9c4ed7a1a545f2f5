import gc

import pytest
from hypothesis import settings
from model_server import Model
from repos import Project

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# The SDKs that tests import make millions of objects, which live to the end.
gc.set_threshold(50_000, 20, 100)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def model():
    with Model() as server:
        yield server
