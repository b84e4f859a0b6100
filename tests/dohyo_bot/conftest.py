import pytest

from selfplay.cli.main import run


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """The paths of the shipped policies' exports."""
    paths = {name: tmp_path_factory.mktemp("exports") / f"my {name}.onnx" for name in ("sumo", "walk")}
    for name, path in paths.items():
        assert run(["export", f"pretrained:{name}", f"--out={path}"]) == 0
    return paths
