"""How `auto` picks an engine. The accelerator and the engines' speeds are made up, and the rest is real."""

import json
import logging
import sys
from types import SimpleNamespace

import jax
import mujoco
import numpy as np
import pytest

import arena
from arena.engines import catalogue, choice, choose_engine, find_obstacle, resolve_engine, speeds, timing
from arena.engines.timing import Timing, standing, time_engine
from tests.robots import stool


@pytest.fixture(scope="module")
def scene():
    return arena.make("stand", "native").scene


@pytest.fixture
def machine(monkeypatch, tmp_path, caplog):
    """An accelerator on which each engine has the speed in `rates`, or raises it. `timed` lists what was timed."""
    machine = SimpleNamespace(rates={"simd": 300, "warp": 400, "mjx": 200, "native": 100}, timed=[])

    def time_engine(name, scene, worlds):
        machine.timed.append(name)
        if isinstance(machine.rates[name], Exception):
            raise machine.rates[name]
        return Timing(machine.rates[name], 0)

    def choose_in_a_new_process(scene, worlds=4096):
        choice._chosen.clear()
        machine.timed.clear()
        return choose_engine("auto", scene, worlds)

    machine.choose = choose_in_a_new_process
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(choice, "_chosen", {})
    monkeypatch.setattr(choice, "on_accelerator", lambda: True)
    monkeypatch.setattr(choice, "find_obstacle", lambda name: None)
    monkeypatch.setattr(timing, "time_engine", time_engine)
    monkeypatch.setattr(logging.getLogger("dohyo"), "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "dohyo")
    return machine


@pytest.mark.parametrize("quickest", ["simd", "warp", "mjx", "native"])
def test_the_quickest_engine_is_picked_and_remembered(machine, scene, quickest):
    machine.rates[quickest] = 1000
    assert (machine.choose(scene), sorted(machine.timed)) == (quickest, sorted(machine.rates))
    rebuilt = arena.make("stand", "native", seconds=3).scene
    assert (machine.choose(rebuilt, worlds=4000), machine.timed) == (quickest, [])


def test_engines_are_timed_again_when_anything_that_matters_changes(machine, scene, monkeypatch):
    machine.choose(scene)
    others = [arena.make("stand", "native", **each).scene for each in ({"body": "full"}, {"physics": {"substeps": 4}})]
    for other, worlds in [(others[0], 4096), (others[1], 4096), (scene, 1024)]:
        machine.choose(other, worlds)
        assert len(machine.timed) == 4
    version = speeds._version
    monkeypatch.setattr(speeds, "_version", lambda name: "99" if name == "warp-lang" else version(name))
    machine.choose(scene)
    assert machine.timed == ["warp"]
    monkeypatch.setattr(jax, "local_devices", lambda: [device("gpu")])
    machine.choose(scene)
    assert len(machine.timed) == 4


@pytest.mark.parametrize(
    "content", ["", "\udcff", "[]", "{}", *(json.dumps({"steps_per_second": bad}) for bad in (None, -1, np.nan, "x"))]
)
def test_a_damaged_cache_is_replaced(machine, scene, tmp_path, content):
    machine.choose(scene)
    for file in tmp_path.glob("cache/dohyo/engines/*"):
        file.write_text(content, errors="surrogateescape")
    assert (machine.choose(scene), len(machine.timed)) == ("warp", 4)
    assert (machine.choose(scene), machine.timed) == ("warp", [])


def test_without_a_cache_that_can_be_written_a_process_still_times_once(machine, scene, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert machine.choose(scene) == choose_engine("auto", scene, 4096) == "warp"
    assert len(machine.timed) == 4


def test_an_engine_that_fails_is_skipped_with_its_reason_and_tried_again_next_time(machine, scene, caplog):
    machine.rates["warp"] = RuntimeError("out of memory\nand a long trace")
    assert machine.choose(scene) == "simd"
    assert "Skipping the engine warp. It failed with RuntimeError: out of memory\n" in caplog.text
    machine.rates["warp"] = 400
    assert (machine.choose(scene), machine.timed) == ("warp", ["warp"])


def test_an_engine_that_the_machine_lacks_is_not_timed(machine, scene, monkeypatch, caplog):
    monkeypatch.setattr(choice, "find_obstacle", {"warp": "The driver is too old."}.get)
    assert (machine.choose(scene), "warp" in machine.timed) == ("simd", False)
    assert "The driver is too old." in caplog.text
    assert resolve_engine("auto") == "mjx"


def test_if_every_engine_fails_all_the_reasons_are_given(machine, scene):
    machine.rates = {name: arena.DohyoError(f"{name} is unwell.") for name in machine.rates}
    with pytest.raises(arena.DohyoError, match=r"(?s)No engine can run.*simd is unwell.*native is unwell"):
        machine.choose(scene)


def test_a_host_s_devices_share_the_speed_of_native(machine, scene, monkeypatch):
    machine.rates["native"] = 1000
    monkeypatch.setattr(jax, "local_device_count", lambda: 4)
    assert machine.choose(scene) == "warp"


def test_nothing_is_timed_for_a_few_worlds_a_named_engine_or_a_cpu(machine, scene, monkeypatch):
    assert (machine.choose(scene, worlds=64), choose_engine("mjx", scene, 4096)) == ("native", "mjx")
    monkeypatch.setattr(choice, "on_accelerator", lambda: False)
    assert [choose_engine("auto", scene, worlds) for worlds in (64, 65)] == ["native", "simd"]
    assert (resolve_engine("auto"), machine.timed) == ("simd", [])


def device(platform, version="PJRT C API\ncuda 12090", capability="9.0"):
    client = SimpleNamespace(platform_version=version)
    return SimpleNamespace(platform=platform, device_kind="Chip", client=client, compute_capability=capability)


@pytest.mark.parametrize(
    ("chip", "has_driver", "words"),
    [
        (device("gpu"), True, None),
        (device("gpu", capability="7.5"), True, None),
        (device("gpu", capability="12.0"), True, None),
        (device("cpu", "cpu"), False, None),
        (device("gpu", capability="7.0"), True, "sm_75 or newer, and the Chip is sm_70"),
        (device("gpu"), False, "driver R580"),
        (device("gpu", "rocm 7"), True, "needs an NVIDIA GPU"),
        (device("tpu", "libtpu"), True, "needs an NVIDIA GPU"),
    ],
)
def test_warp_needs_a_recent_nvidia_gpu_and_driver(monkeypatch, chip, has_driver, words):
    warp = SimpleNamespace(is_cuda_available=lambda: has_driver, get_cuda_supported_archs=lambda: [75, 80, 90])
    monkeypatch.setattr(catalogue, "_import_warp", lambda: warp)
    monkeypatch.setattr(jax, "local_devices", lambda: [chip])
    obstacle = find_obstacle("warp")
    assert words in obstacle if words else obstacle is None


def test_a_warp_that_can_t_start_is_an_obstacle_and_not_a_crash(monkeypatch):
    def start():
        raise PermissionError("~/.cache/warp is read-only")

    monkeypatch.setattr(catalogue, "_import_warp", lambda: SimpleNamespace(is_cuda_available=start))
    monkeypatch.setattr(jax, "local_devices", lambda: [device("gpu")])
    assert "WARP_CACHE_PATH" in find_obstacle("warp")


def test_a_missing_warp_is_named_with_its_cure(monkeypatch, scene):
    monkeypatch.setitem(sys.modules, "warp", None)
    assert "warp extra" in find_obstacle("warp")
    with pytest.raises(arena.DohyoError, match="warp extra"):
        time_engine("warp", scene, 2)


def test_a_real_timing_steps_the_worlds_and_refuses_a_model_that_the_engine_lacks(scene, tmp_path):
    assert min(time_engine("native", scene, worlds=2, seconds=0.05)) > 0
    with pytest.raises(arena.engines.UnsupportedError, match="ball joint"):
        time_engine("simd", arena.make("stand", "native", robot=stool(tmp_path)).scene, worlds=2)


def test_an_engine_whose_physics_fails_gets_no_speed(scene, monkeypatch):
    failing = SimpleNamespace(step=lambda physics, ctrl: physics.replace(broken=True))
    monkeypatch.setattr(timing, "build_engine", lambda *_: failing)
    with pytest.raises(arena.DohyoError, match="physics of most worlds failed"):
        time_engine("mjx", scene, worlds=2, seconds=0)


def test_the_timed_players_stand_on_the_floor_and_clear_of_each_other():
    scene = arena.make("soccer", "native").scene
    data = mujoco.MjData(scene.model)
    data.qpos = standing(scene).qpos
    data.qpos[scene.joint_layout.qpos_roots + 2] -= 0.002
    mujoco.mj_forward(scene.model, data)
    trees = scene.model.body_treeid[scene.model.geom_bodyid[data.contact.geom]]
    assert (trees[:, 0] == -1).all()
    assert {0, 1} <= set(trees[:, 1])
    assert data.contact.dist.min() > -0.002
