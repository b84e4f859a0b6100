import jax
import jax.numpy as jnp
import pytest

import arena


class Duel(arena.Task):
    """Whoever plays the larger number on the third step wins."""

    teams = (0, 1)
    spaces = arena.Spaces(features=("time", "luck"), actions=("number",))
    max_steps = 3

    def __init__(self, change):
        super().__init__(arena.TaskSettings(name="duel"))
        self.change = change

    def reset(self, key):
        state = arena.State.start({"steps": jnp.zeros(())}, {"state": jax.random.uniform(key, (2, 2))})
        return state.replace(reward_terms={"result": state.reward}, summary={"luck": state.reward})

    def step(self, state, action):
        steps = state.world["steps"] + 1
        numbers = action[:, 0] + state.obs["state"][:, 1]
        outcome = jnp.where(steps == 3, jnp.sign(numbers - numbers[::-1]), 0.0)
        results = {"outcome": outcome, "reward": outcome, "reward_terms": {"result": outcome}}
        return self.change(state.replace(world={"steps": steps}, terminated=steps == 3, **results))


def paying(state, reward):
    return state.replace(reward=reward, reward_terms={"result": reward})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.replace(reward=s.reward.sum()), r"state.reward has the shape \(\). It must have the shape \(2,\)"),
        (lambda s: s.replace(terminated=s.world["steps"]), "state.terminated has the type float32"),
        (lambda s: s.replace(obs={"state": s.obs["state"][:, :1]}), r"obs\['state'\] has the shape \(2, 1\)"),
        (lambda s: s.replace(world=s.world | {"new": 1}), r"state.world\['new'\] appears"),
        (lambda s: s.replace(world={"steps": jnp.int32(1)}), r"changes from float32\[\] to int32\[\]"),
        (lambda s: s.replace(obs={"state": s.obs["state"].at[:, 0].set(jnp.nan)}), "appears in the feature 'time'"),
        (lambda s: paying(s, 1 / s.reward), "NaN or infinity appears in the reward term 'result'"),
        (lambda s: s.replace(summary={"luck": jnp.full(2, jnp.nan)}), "the summary 'luck'"),
        (lambda s: s.replace(reward=2 * s.reward), "don't sum"),
        (lambda s: s.replace(terminated=jnp.array(False)), "2 mistakes(?s:.*)64 of 64 episodes hadn't ended"),
        (lambda s: s.replace(terminated=jnp.array(True)), "ends on its first step"),
        (lambda s: s.replace(outcome=jnp.abs(s.outcome)), "opposite for the two teams"),
        (lambda s: s.replace(outcome=jnp.abs(s.outcome) * jnp.array([-1.0, 1.0])), "team 1 wins in 64 episodes"),
        (lambda s: paying(s, jnp.array([0.1, 0.0])), "team 0 gets more of the reward term 'result'"),
    ],
)
def test_each_mistake_is_named(change, message):
    with pytest.raises(arena.DohyoError, match=message):
        arena.check_task(Duel(change))


def test_a_sound_task_passes_with_or_without_a_wrapper_and_sides_with_roles_may_differ():
    class Roles(Duel):
        roles = ("host", "guest")

    assert arena.check_task(Duel(lambda state: state)) is None
    assert arena.check_task(arena.AutoReset(Duel(lambda state: state))) is None
    assert arena.check_task(Roles(lambda state: paying(state, jnp.array([1.0, 0.0])))) is None


@pytest.mark.parametrize("name", ["walk", "you_shall_not_pass"])
def test_shipped_tasks_raise_no_false_alarm(name):
    assert arena.check_task(arena.make(name, "native", seconds=0.2), episodes=32) is None


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"reward_alive": lambda self, step: step.after.players.position[0]}, r"term 'alive' has the shape \(3,\)"),
        ({"reward_alive": lambda self, step: jnp.ones(())}, r"term 'alive' has the shape \(\)"),
        ({"ending_fall": lambda self, now: now.players.fallen}, "'fall' must return an arena.Ending"),
        ({"ending_fall": lambda self, now: arena.Ending(now.players.fallen)}, "`terminated` of the ending 'fall'"),
        ({"features": lambda self, now: [arena.Feature({"x": 1}, jnp.ones(2))]}, r"feature 'x' has the shape \(2,\)"),
        ({"start_centre": lambda self, key: jnp.zeros(3)}, "must return an arena.Physics"),
        ({"start_centre": lambda self, key: self.stand_at(key, [[-1, 0], [1, 0]], 0)}, "a yaw for each player"),
        ({"target": lambda self, now: now.players.position}, r"target has the shape \(2, 3\)"),
        (
            {"next_memory": lambda self, key, now: None, "summary": lambda self, now: {"size": len(now.memory)}},
            "next_memory returns None",
        ),
        ({"advance": lambda self, key, now: now.memory}, "override next_memory"),
        ({"next_memory": lambda self, key, now: {"hits": jnp.ones(2)}}, r"state.world.memory\['hits'\] appears"),
    ],
)
def test_a_game_s_mistake_is_named_when_it_is_made_or_checked(methods, message):
    game = type("Faulty", (arena.Game,), methods)
    with pytest.raises(arena.DohyoError, match=message):
        arena.check_task(game(arena.GameSettings(name="faulty", rewards={"alive": 1}), "native"))
