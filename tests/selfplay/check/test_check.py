import json
import time

import pytest

import arena
from arena.engines.native import NativeEngine
from arena.engines.timing import Timing
from selfplay.check import cures, isolation, probes
from selfplay.cli.main import run
from tests.helpers import finish, python


@pytest.mark.parametrize(
    ("fault", "error", "cure", "output"),
    [
        ("crash", "Its process ended early: Segmentation fault", "bug report", "in crash"),
        ("exhaust_memory", "RuntimeError: RESOURCE_EXHAUSTED: Out of memory", "lower --worlds", "long table"),
        ("hang", "It did no work for 4 s", "another process holds", "in hang"),
    ],
)
def test_a_step_that_crashes_raises_or_hangs_gives_an_error_and_a_cure(fault, error, cure, output, monkeypatch):
    if fault == "hang":
        monkeypatch.setattr(isolation, "_IDLE_POLLS", 4)
    figures = isolation.call(f"tests.selfplay.check.faults:{fault}", seconds=200)
    assert figures["error"].startswith(error)
    assert cure in figures["cure"]
    assert output in figures["output"]


def test_a_step_that_is_still_working_when_its_time_is_up_has_not_failed():
    figures = isolation.call("tests.selfplay.check.faults:hang", seconds=0)
    assert figures.keys() == {"skipped", "out_of_time", "output"}


def test_the_check_itself_leaves_the_device_to_its_steps():
    program = """
from jax._src import xla_bridge
from selfplay.check import isolation
from selfplay.cli.main import run
isolation.call = lambda *_, **__: {"skipped": "It is a test."}
assert run(["check"]) == 0
print(xla_bridge.backends_are_initialized())
"""
    assert finish(python("-c", program))[0].endswith("False\n")


@pytest.mark.parametrize(
    ("output", "cure"),
    [
        ("RuntimeError: Unable to initialize backend 'tpu': ABORTED: The TPU is already in use", "Another process"),
        ("RuntimeError: Unable to initialize backend 'cuda': no visible devices", "CUDA_VISIBLE_DEVICES"),
        ("CUDA driver version is insufficient for CUDA runtime version", "Update the driver"),
        ("ModuleNotFoundError: No module named 'trimesh'", "library is missing"),
        ("Compiling.\nKilled", "memory is full"),
    ],
)
def test_a_cure_suits_what_was_printed(output, cure):
    assert cure in cures.suggest(output)


def test_an_engine_that_differs_from_mujoco_fails(monkeypatch):
    monkeypatch.setattr(probes, "time_step", lambda *_: Timing(1.0, 0.0))
    assert probes.engine("native", worlds=8)["difference"] < 1e-5
    step = NativeEngine.step
    monkeypatch.setattr(NativeEngine, "step", lambda self, physics, ctrl: step(self, physics, 0.9 * ctrl))
    with pytest.raises(arena.DohyoError, match="differ from C MuJoCo's"):
        probes.engine("native", worlds=8)


@pytest.fixture
def gpu_on_which_warp_hangs(monkeypatch):
    """Stands in for the processes and the clock. It returns the time that has passed, and the time of each step."""
    now, allowed = [0.0], {}

    def call(function, seconds, name=None, **arguments):
        allowed[name or function, arguments.get("saved_step")] = seconds
        now[0] += seconds if name == "warp" else 10
        if function.endswith("machine"):
            return {"platform": "gpu", "devices": ["H100", "H100"]}
        if function.endswith("train"):
            step = arguments.get("saved_step", 0) + 100
            return {"engine": arguments["engine"], "step": step, "steps_per_second": 1}
        if name == "warp":
            return {"error": "It didn't finish.", "cure": "Wait.", "output": "in load_module"}
        return {"steps_per_second": 9 if name == "mjx" else 5, "compile_seconds": 1, "worlds": 4, "difference": 0}

    monkeypatch.setattr(isolation, "call", call)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now, allowed


def test_a_hang_leaves_time_for_the_rest_and_training_uses_the_quickest_engine(gpu_on_which_warp_hangs, capsys):
    now, allowed = gpu_on_which_warp_hangs
    assert run(["check", "--json"]) == 1
    figures = json.loads(capsys.readouterr().out)
    assert figures["ok"] is False
    assert [name for name, engine in figures["engines"].items() if "steps_per_second" not in engine] == ["warp"]
    assert (figures["resuming"]["engine"], figures["resuming"]["step"]) == ("mjx", 200)
    assert now[0] < 8 * 60
    assert min(allowed.values()) > 20


def test_the_text_has_the_versions_and_each_failure_with_its_cure(gpu_on_which_warp_hangs, capsys):
    assert run(["check", "--engines=warp, simd", "--no_training"]) == 1
    text = capsys.readouterr().out
    for part in ("jaxlib", "2 x H100", "Likely cure: Wait.", "    in load_module", "These failed: warp.", "leaves it"):
        assert part in text


@pytest.mark.parametrize(
    ("slowness", "trained_on", "late"), [(1, "simd", []), (2, "native", ["mjx"]), (3, "native", ["simd", "mjx"])]
)
def test_a_slow_cpu_is_not_called_broken_and_still_trains_and_resumes(monkeypatch, capsys, slowness, trained_on, late):
    now = [0.0]

    def call(function, seconds, name=None, engine=None, saved_step=0, **_):
        needed = slowness * {"simd": 35, "mjx": 35, "native": 8, None: 4}[name or engine]
        now[0] += min(needed, seconds)
        if needed > seconds:
            return {"skipped": "It was still working.", "out_of_time": True, "output": ""}
        if name:
            return {"steps_per_second": 1, "compile_seconds": 1, "worlds": 4, "difference": 0}
        if engine:
            return {"engine": engine, "step": saved_step + 100, "steps_per_second": 1}
        return {"platform": "cpu", "devices": ["cpu"]}

    monkeypatch.setattr(isolation, "call", call)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    assert run(["check", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["ok"], figures["finished"]) == (True, not late)
    assert [name for name, engine in figures["engines"].items() if "out_of_time" in engine] == late
    assert (figures["resuming"]["engine"], figures["resuming"]["step"]) == (trained_on, 200)
    assert figures["seconds"] < 3 * 60
    assert run(["check"]) == 0
    verdict = f"Nothing failed. The time ran out for {', '.join(late)}" if late else "Dohyo works on this machine."
    assert verdict in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--engines=wrap", "Did you mean 'warp'"), ("--config.seed=1", "takes no --config"), ("--minutes=0", "from 1")],
)
def test_a_wrong_flag_is_refused_at_once(flag, message, capsys):
    assert run(["check", flag]) == 2
    assert message in capsys.readouterr().err
