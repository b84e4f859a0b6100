import json

import jax
import numpy as np
import pytest

import arena
from benchmarks import offline
from benchmarks.contenders.blueprints import blueprint
from benchmarks.contenders.gym_tasks import Humanoids
from selfplay import load_player


@pytest.mark.parametrize("name", ["walk", "sumo"])
def test_the_gymnasium_tasks_that_peers_are_timed_on_are_dohyo_s(name):
    settings = {"name": name} | ({"shove_speed": 0} if name == "walk" else {})
    task, peer = arena.make(engine="native", **settings), Humanoids(blueprint(settings))
    pusher, step, key = load_player("pusher", task), jax.jit(task.step), jax.random.key(0)
    state = jax.jit(task.reset)(key)
    peer.reset(seed=0)
    for _ in range(40):
        peer.data.qpos, peer.data.qvel = state.world.physics.qpos, state.world.physics.qvel
        if name == "walk":
            peer.target = complex(*state.world.memory.target[0])
        action = pusher.act(state.obs, task.spaces, key).clip(-1, 1)
        state, (obs, reward, terminated, *_) = step(state, action), peer.step(np.array(action[0]))
        np.testing.assert_allclose(obs, state.obs["state"][0], atol=5e-3)
        assert (reward, terminated) == (pytest.approx(state.reward[0].item(), abs=5e-3), state.terminated)
    assert name == "walk" or state.summary["contact"]


def test_the_offline_script_goes_on_where_its_time_ran_out(tmp_path, monkeypatch):
    now, commands = [0.0], []

    def dohyo(arguments, environment, seconds):
        commands.append(" ".join(arguments[:3]))
        if arguments[0] == "check":
            now[0] += 240
            engines = {"simd": {"steps_per_second": 1.0}, "warp": {"skipped": "It is missing."}}
            return {"ok": True, "finished": True, "engines": engines}
        now[0] += seconds
        return {"finished": commands.count(commands[-1]) == 2, "step": 1, "workdir": "run"}

    monkeypatch.setattr(offline, "_dohyo", dohyo)
    monkeypatch.setattr(offline, "_install", lambda workdir: workdir)
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr("sys.argv", ["offline.py", "run", f"--workdir={tmp_path}", "--worlds=8,16"])
    assert [offline.main() for _ in range(4)] == [75, 75, 0, 0]
    timings = ["check --engines=simd --worlds=8", "check --engines=simd --worlds=16"]
    assert commands == ["check --minutes=9", *timings, *["train --config=arena --config.report=False"] * 2]
    assert now[0] < 3 * 600


def test_the_offline_script_times_an_engine_for_which_the_check_had_no_time(tmp_path, monkeypatch):
    replies = iter([False, False, True])  # The check and the first timing run out of time.

    def dohyo(arguments, environment, seconds):
        if arguments[0] == "train":
            return {"finished": True, "step": 1, "workdir": "run"}
        finished = next(replies)
        simd = {"steps_per_second": 7.0} if finished else {"skipped": "It was still working.", "out_of_time": True}
        return {"ok": True, "finished": finished, "engines": {"simd": simd}}

    monkeypatch.setattr(offline, "_dohyo", dohyo)
    monkeypatch.setattr(offline, "_install", lambda workdir: workdir)
    monkeypatch.setattr("sys.argv", ["offline.py", "run", f"--workdir={tmp_path}", "--worlds=8"])
    assert [offline.main(), offline.main()] == [75, 0]
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["simd, 8 worlds"]["engines"]["simd"] == {"steps_per_second": 7.0}
