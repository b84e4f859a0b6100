import jax
import numpy as np
import pytest

import arena
from selfplay import Trainer
from selfplay.evaluation.replay import Frames, Replay
from tests import toys


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    """Of `stand`, with frame N at X = 100 + N. Its episodes end at frames 2 and 4."""
    task, path = arena.make("stand", engine="native"), tmp_path_factory.mktemp("bank") / "standing.npz"
    qpos, qvel = np.tile(task.scene.model.qpos0, (5, 1)), np.ones((5, task.scene.model.nv))
    qpos[:, 0] = 100 + np.arange(5)
    frames = Frames(np.array([0, 0, 0, 1, 1]), qpos, qvel, np.zeros((5, 1)), {})
    Replay(task.scene.spec.to_xml(), task.dt, task.settings.to_dict(), [], frames).save(path)
    return path


def test_most_starts_are_frames_that_an_episode_went_on_from(replay):
    task = arena.make("stand", engine="native", bank=str(replay))
    physics = jax.jit(jax.vmap(task.reset))(jax.random.split(jax.random.key(0), 2000)).world.physics
    x = np.asarray(physics.qpos[:, 0])
    assert set(x) == {0, 100, 101, 103}
    assert np.mean(x > 0) == pytest.approx(0.7, abs=0.03)
    np.testing.assert_array_equal(physics.qvel[:, 3], x > 0)


def test_a_stored_policy_does_not_need_the_bank(replay):
    recipe = toys.recipe("stand")
    recipe["task"]["bank"] = [str(replay)]
    assert not arena.make(**Trainer(recipe).store(None, 0).task).settings.bank


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "walk"}, "a replay of stand"),
        ({"body": "full"}, "its scene has another"),
        ({"body": {"lengths": {"shin": 0.5}}}, "its scene has another"),
        ({"body": {"masses": {"head": 9}}}, "its scene has another"),
        ({"bank": "nowhere.npz"}, "no replay at nowhere.npz"),
        ({"bank": __file__}, "not a Dohyo replay"),
    ],
)
def test_a_replay_that_does_not_fit_is_refused(replay, settings, message):
    with pytest.raises(arena.DohyoError, match=message):
        arena.make(**{"name": "stand", "engine": "native", "bank": [str(replay)]} | settings)
