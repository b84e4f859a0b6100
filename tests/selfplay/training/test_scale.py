"""The compiled engines under `shard_map`, on several devices and hosts. The hosts are processes on loopback."""

import importlib.util
import re

import numpy as np
import pytest

from selfplay.store.folder import RunFolder
from tests.helpers import finish, free_port, last_checkpoint, python, rows
from tests.selfplay.training import scale

HAS_WARP = importlib.util.find_spec("warp") is not None
pytestmark = pytest.mark.xdist_group("warp")  # That worker has compiled most of Warp's kernels.


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Two hosts with two devices each train on every engine in turn. Returns their folder, and what each logged."""
    folder, address = tmp_path_factory.mktemp("hosts"), f"127.0.0.1:{free_port()}"
    scale.write_robot(folder)
    shared = {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address, "JAX_NUM_PROCESSES": "2"}
    arguments = ("-m", scale.__name__, "train_on_each", folder, "auto", "mjx", *["warp"] * HAS_WARP)
    processes = [python(*arguments, devices=2, environment=shared | {"JAX_PROCESS_ID": index}) for index in "01"]
    try:
        logs = [process.communicate()[1] for process in processes]  # This can take longer than `finish` waits.
        assert [process.returncode for process in processes] == [0, 0], "\n".join(logs)
        return folder, logs
    finally:
        for process in processes:
            process.kill()


def test_hosts_that_time_the_engines_differently_take_the_first_one_s_choice(trained):
    folder, logs = trained
    assert [re.search(r"The engine (\w+) is the quickest", log)[1] for log in logs] == ["simd", "mjx"]
    assert all("Engine simd on 4 x cpu of 2 hosts" in log for log in logs)
    assert RunFolder(folder / "auto").read_record().config.engine == "simd"


@pytest.mark.parametrize(
    "engine", ["mjx", pytest.param("warp", marks=pytest.mark.skipif(not HAS_WARP, reason="no Warp"))]
)
def test_an_engine_trains_on_two_hosts_as_simd_does(trained, engine):
    folder, logs = trained
    assert all(f"Engine {engine} on 4 x cpu of 2 hosts" in log for log in logs)
    assert [row["physics/broken"] for row in rows(folder / engine)] == [0] * scale.ITERATIONS
    ours, theirs = (last_checkpoint(folder / name).arrays for name in (engine, "auto"))
    (qpos,) = (name for name in ours if name.endswith("qpos"))
    assert len(np.unique(ours[qpos], axis=0)) == scale.WORLDS
    np.testing.assert_allclose(ours[qpos], theirs[qpos], atol=5e-3)
    for name in (name for name in ours if "params" in name):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-3, err_msg=name)


@pytest.mark.skipif(not HAS_WARP, reason="the warp extra isn't installed")
def test_a_warp_iteration_on_two_devices_lowers_for_cuda(tmp_path):
    scale.write_robot(tmp_path)
    program, _ = finish(python("-m", scale.__name__, "lower_for_cuda", tmp_path, "warp", devices=2))
    assert "manual_computation" in program
    assert "all_reduce" in program
    assert "callback" not in program
    assert re.search(r"custom_call @\S*jax_callable", program)
