import json
import shutil

import pytest

import selfplay
from selfplay.cli.main import run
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


@pytest.fixture
def dohyo(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        assert run([*map(str, arguments), "--json"]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return call
