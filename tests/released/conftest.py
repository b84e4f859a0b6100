import json
import shutil

import pytest

from tests.released.commands import RELEASE


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Unpacks the release's files into the working folder, and returns what the release read from them."""
    shutil.unpack_archive(RELEASE / "files.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "contents.json").read_text())
