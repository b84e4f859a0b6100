import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
import selfplay
from arena import DohyoError
from selfplay import train
from selfplay.store.players import load_trained
from selfplay.training.mixture import Mixture
from tests import toys
from tests.helpers import assert_same_run, last_checkpoint, rows, stop_at
from tests.toys import BATCH


class Halves(toys.Duel):
    """A duel whose numbers all have one sign. The best action is the number's size."""

    class Settings(arena.TaskSettings):
        name: str = "halves"
        sign: float = 1.0

    def reset(self, key):
        state = super().reset(key)
        return state.replace(obs={"state": jnp.abs(state.obs["state"]).at[:, 0].multiply(self.settings.sign)})

    def step(self, state, action):
        return super().step(state, action * self.settings.sign)


arena.TASKS["halves"] = Halves


def mixed(variants=({"sign": -1},), iterations=40, **changes):
    return toys.recipe("halves", iterations, stages=[{"variants": list(variants)}], **changes)


def test_one_agent_learns_every_variant_and_resumes_exactly(tmp_path):
    once = {"checkpoint_every": 40 * BATCH}
    train(mixed(**once), tmp_path / "a")
    train(mixed([], **once), tmp_path / "plain")

    def error(name, sign):
        numbers = jnp.linspace(0.1, 0.7, 7)
        policy = load_trained(str(tmp_path / name)).policy
        return jnp.abs(policy.best(jnp.column_stack([sign * numbers, 0 * numbers]))[:, 0] - numbers).mean()

    assert max(error("a", 1), error("a", -1)) < 0.2 < error("plain", -1)
    assert ["variant_0/agent/kl" in row for row in rows(tmp_path / "a")] == [False, True] * 20
    arrays = last_checkpoint(tmp_path / "a").arrays
    assert (arrays["worlds:obs:state"][..., 0] > 0).all()
    assert (arrays["variants:0:worlds:obs:state"][..., 0] < 0).all()

    with pytest.raises(KeyboardInterrupt):
        train(mixed(**once), tmp_path / "b", hooks=[stop_at(7)])
    train(mixed(**once), tmp_path / "b")
    assert_same_run(tmp_path / "a", tmp_path / "b")


def test_soccer_has_worlds_of_each_team_size():
    config = selfplay.shipped_config("soccer_teams")
    config.update(engine="native", num_envs=8)
    mixture = Mixture(selfplay.Trainer(config, 1), [load_trained(name) for name in config.league.seeds])
    state = jax.eval_shape(mixture.init, jax.random.PRNGKey(0))
    np.testing.assert_equal([state.worlds.reward.shape, state.variants[0]["worlds"].reward.shape], [(8, 2), (8, 4)])


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (mixed([{"sing": -1}]), r"stages\.0\.variants\.0\.sing"),
        (mixed([{}, {"name": "reach"}]), r"stages\.0\.variants\.1 changes the task's features"),
        (toys.recipe("sumo", stages=[{"variants": [{"rival": {}}]}]), "can't change rival"),
        (mixed(league={"exploiters": {"share": 0.2}}), "can't have league.exploiters"),
    ],
)
def test_variants_that_cannot_be_trained_are_refused(recipe, message, tmp_path):
    with pytest.raises(DohyoError, match=message):
        train(recipe, tmp_path / "run")
    assert not (tmp_path / "run").exists()
