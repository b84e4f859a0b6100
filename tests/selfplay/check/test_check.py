import json
import time

import pytest

import arena
from arena.engines.native import NativeEngine
from arena.engines.timing import Timing
from selfplay.check import cures, isolation, probes
from selfplay.cli.main import run


@pytest.mark.parametrize(
    ("fault", "seconds", "error", "cure", "output"),
    [
        ("crash", 200, "Its process ended early: Segmentation fault", "bug report", "in crash"),
        ("exhaust_memory", 200, "RuntimeError: RESOURCE_EXHAUSTED: Out of memory", "lower --worlds", "long table"),
        ("hang", 0, "It didn't finish in 0 s.", "more --minutes", ""),
    ],
)
def test_a_step_that_crashes_raises_or_hangs_gives_an_error_and_a_cure(fault, seconds, error, cure, output):
    figures = isolation.call(f"tests.selfplay.check.faults:{fault}", seconds)
    assert figures["error"].startswith(error)
    assert cure in figures["cure"]
    assert output in figures["output"]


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
    monkeypatch.setattr(probes, "time_engine", lambda *_: Timing(1.0, 0.0))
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
    ("flag", "message"),
    [("--engines=wrap", "Did you mean 'warp'"), ("--config.seed=1", "takes no --config"), ("--minutes=0", "from 1")],
)
def test_a_wrong_flag_is_refused_at_once(flag, message, capsys):
    assert run(["check", flag]) == 2
    assert message in capsys.readouterr().err
