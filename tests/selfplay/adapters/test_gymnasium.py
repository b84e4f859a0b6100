import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import NormalizeObservation, RecordEpisodeStatistics
from pettingzoo.test import parallel_api_test, parallel_seed_test

from arena import DohyoError
from selfplay.adapters.gymnasium import Env, VectorEnv
from selfplay.adapters.pettingzoo import ParallelEnv
from tests import toys  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:.*infinity")


def test_sumo_passes_gymnasium_s_checks_and_the_champion_beats_one_who_stands_still():
    with gymnasium.make("dohyo/Sumo-v0", render_mode="rgb_array", player=1) as wrapped:
        check_env(env := wrapped.unwrapped)
        env.reset(seed=0)
        assert env.render().shape == (360, 640, 3)
        terminated = False
        while not terminated:
            _, reward, terminated, truncated, info = env.step(np.zeros(21))
        assert (info["outcome"], info["contact"], truncated) == (-1, 1, False)
        assert reward == pytest.approx(sum(value for name, value in info.items() if name.startswith("reward/")))


@pytest.mark.parametrize("settings", [{"task": "quiz"}, {"task": "duel", "opponent": "random"}])
def test_tasks_from_outside_pass_them_too(settings):
    check_env(Env(**settings), skip_render_check=True)


def test_a_vector_s_worlds_reset_on_the_step_after_their_last():
    envs = RecordEpisodeStatistics(NormalizeObservation(VectorEnv(3, "reach")))
    starts = [envs.unwrapped.reset(seed=seed)[0] for seed in (1, 1, 2)]
    assert (starts[0] == starts[1]).all()
    assert (starts[0] != starts[2]).all()
    envs.reset(seed=0)
    steps = [envs.step(np.zeros((3, 1))) for _ in range(21)]
    assert [index for index, step in enumerate(steps) if step[3].any()] == [9, 20]
    assert not steps[10][1].any()
    assert not steps[10][4]["_reward/near"].any()
    assert steps[9][4]["episode"]["l"].tolist() == steps[20][4]["episode"]["l"].tolist() == [10] * 3
    assert (steps[9][4]["episode"]["r"] != steps[20][4]["episode"]["r"]).all()


def test_make_vec_gives_the_jitted_vector():
    envs = gymnasium.make_vec("dohyo/KickAndDefend-v0", num_envs=3, opponent_beta=0.5)
    first, _ = envs.reset(seed=0)
    again, _ = envs.reset(options={"reset_mask": np.array([False, True, False])})
    assert (first == again).all(axis=1).tolist() == [True, False, True]
    assert envs.step(envs.action_space.sample())[0] in envs.observation_space
    assert isinstance(envs, VectorEnv)


def test_pettingzoo_s_checks_pass():
    parallel_api_test(env := ParallelEnv("sumo"), num_cycles=400)
    parallel_seed_test(lambda: ParallelEnv("duel"), num_cycles=20)
    env.reset(seed=0)
    with pytest.raises(DohyoError, match="no action for player_1"):
        env.step({"player_0": np.zeros(21)})


def test_each_pettingzoo_agent_has_its_own_seat():
    env = ParallelEnv("duel")
    obs, _ = env.reset(seed=0)
    while env.agents:
        _, rewards, *_, infos = env.step({"player_0": [5.0], "player_1": obs["player_1"][:1]})
    assert (rewards, infos["player_1"]["outcome"]) == ({"player_0": -1, "player_1": 1}, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"opponent": "still"}, "no opponent"), ({"player": 1}, "no player 1"), ({"render_mode": "human"}, "dohyo watch")],
)
def test_mistakes_are_explained(settings, message):
    with pytest.raises(DohyoError, match=message):
        Env("reach", **settings)


@pytest.mark.parametrize(("name", "task"), [("Getup", "getup"), ("Boxing", "boxing"), ("RunToGoal", "run_to_goal")])
def test_an_id_names_its_task(name, task):
    assert gymnasium.spec(f"dohyo/{name}-v0").kwargs == {"task": task}
