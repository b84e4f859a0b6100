import shutil

import pytest

import selfplay
from tests import toys


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """A finished run of two toy stages. Tests mustn't change it."""
    workdir = tmp_path_factory.mktemp("unbroken")
    selfplay.train(toys.get_config(), workdir)
    return workdir


@pytest.fixture
def finished(unbroken, tmp_path):
    """A copy of that run."""
    return shutil.copytree(unbroken, tmp_path / "run")
