import logging
import os

import jax
import pytest

from selfplay.cli import main
from selfplay.utils import devices


@pytest.mark.parametrize(("cores", "is_chosen", "warns"), [(4, False, True), (1, False, False), (4, True, False)])
def test_a_program_that_would_leave_cores_idle_is_told_how_to_use_them(monkeypatch, caplog, cores, is_chosen, warns):
    monkeypatch.setattr(logging.getLogger("dohyo"), "handlers", [caplog.handler])
    monkeypatch.setattr(devices, "_count_cores", lambda: cores)
    monkeypatch.setattr(devices, "_is_number_chosen", lambda: is_chosen)
    devices.warn_of_idle_cores.__wrapped__()
    assert ("selfplay.split_cores()" in caplog.text) == warns


def test_a_users_own_flag_prevails_and_none_is_set_twice(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_prefer_vector_width=128")
    for _ in range(2):
        devices.set_xla_flags()
    flags = os.environ["XLA_FLAGS"].split()
    assert [flag for flag in flags if "vector_width" in flag] == ["--xla_cpu_prefer_vector_width=128"]
    assert len(flags) == len(set(flags)) > 1


@pytest.fixture
def platforms():
    """Sets JAX's list of platforms, as JAX_PLATFORMS does. JAX has started, so only Dohyo reads it."""
    before = jax.config.values["jax_platforms"]
    yield lambda names: jax.config.update("jax_platforms", names)
    jax.config.update("jax_platforms", before)


@pytest.mark.parametrize(("given", "expected"), [(None, "false"), ("true", "true")])
def test_jax_leaves_gpu_memory_for_warp_unless_told_otherwise(monkeypatch, given, expected):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    monkeypatch.setattr(os, "environ", {name: given} if given else {})
    devices.split_cores()
    assert os.environ[name] == expected


@pytest.mark.parametrize(("given", "expected"), [("cuda", "cuda,cpu"), ("tpu,cpu", "tpu,cpu"), (None, None)])
def test_the_cpu_stays_available_for_the_engine_native(platforms, given, expected):
    platforms(given)
    devices.split_cores()
    assert jax.config.values["jax_platforms"] == expected


@pytest.mark.parametrize(
    ("command", "expected"), [("watch", "cpu"), ("render", "cpu"), ("export", "cpu"), ("test", None)]
)
def test_commands_that_are_used_beside_a_run_leave_it_the_accelerator(
    platforms, monkeypatch, tmp_path, command, expected
):
    monkeypatch.chdir(tmp_path)
    platforms(None)
    outputs = {"render": ["--out=film.mp4"], "export": ["--out=policy.onnx"]}.get(command, [])
    assert main.run([command, "missing.npz", *outputs, "--config=missing"]) == 2
    assert jax.config.values["jax_platforms"] == expected


@pytest.mark.parametrize(
    ("backend", "named", "is_idle"), [("cpu", None, True), ("cpu", "cpu", False), ("gpu", None, False)]
)
def test_a_gpu_plugin_that_did_not_start_is_noticed(platforms, monkeypatch, tmp_path, backend, named, is_idle):
    (package := tmp_path / "jax_cuda12_plugin-1.0.dist-info").mkdir()
    (package / "METADATA").write_text("Name: jax-cuda12-plugin\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[jax_plugins]\nxla_cuda12 = jax_plugins.xla_cuda12\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    platforms(named)
    problem = devices.find_idle_plugin()
    assert "JAX_PLATFORMS=cpu" in problem if is_idle else problem is None
