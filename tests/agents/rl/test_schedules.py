import jax
import jax.numpy as jnp
import pytest

import agents
from arena import DohyoError
from selfplay import train
from selfplay.config.recipes import resolve
from selfplay.store.players import load_trained
from tests import toys
from tests.helpers import rows

KEY = jax.random.key(0)


@pytest.mark.parametrize(("share", "progress", "weight"), [(1.0, 1.0, 0.4), (0.0, 0.25, 0.3), (0.25, 1.0, 0.1)])
def test_the_entropy_weight_falls_to_its_final_share(share, progress, weight):
    """With no advantage and no error in the values, the entropy bonus is the whole gradient."""
    kind = agents.AGENTS["ppo"]
    settings = kind.Settings(hidden=(4,), epochs=1, entropy_weight=0.4, final_entropy_weight_share=share)
    agent = kind(settings, toys.Reach.spaces)
    zeros, yes = jnp.zeros((2, 4, 1)), jnp.ones((2, 4), bool)
    experience = agents.Experience(
        {"state": zeros}, zeros, zeros[..., 0], zeros[..., 0], {"state": zeros}, yes, ~yes, yes
    )
    _, metrics = jax.jit(lambda: agent.update(agent.init(KEY), experience, KEY, jnp.float32(progress)))()
    assert metrics["grad_norm"] == pytest.approx(weight)


def test_a_later_stage_can_limit_the_noise_that_an_entropy_bonus_built_up(tmp_path):
    stages = [{}, {"agent": {"max_std": 0.2, "learning_rate": 0.02}}]
    agent = {"entropy_weight": 10.0, "final_learning_rate_share": 1.0}
    train(toys.recipe("reach", 8, agent=agent, stages=stages), tmp_path)
    noisy, limited = (load_trained(f"{tmp_path}@{iteration * toys.BATCH}").policy for iteration in (4, 8))
    assert jnp.exp(noisy.log_std) > 0.35
    assert jnp.exp(limited.log_std) == pytest.approx(0.2)
    assert [row["agent/learning_rate"] for row in rows(tmp_path)] == pytest.approx([0.01] * 4 + [0.02] * 4)
    assert rows(tmp_path)[4]["agent/kl"] < 0.1  # The stage's first rollout had the limited noise too.


@pytest.mark.parametrize(
    ("agent", "message"),
    [({"unroll": 4}, r"All stages share agent\.unroll"), ({"max_sdt": 1}, r"stages\.0\.agent\.max_std")],
)
def test_a_stage_s_agent_is_checked(agent, message):
    with pytest.raises(DohyoError, match=message):
        resolve(toys.recipe("reach", stages=[{"agent": agent}]))


def test_a_later_stage_can_add_attention_but_not_take_it_away():
    stages = [{}, {"agent": {"attention": 8}}]
    config = resolve(toys.recipe("soccer", stages=stages))
    assert [config.stage_agent(stage)["attention"] for stage in (0, 1)] == [0, 8]
    with pytest.raises(DohyoError, match=r"stages\.2\.agent\.attention must be 8"):
        resolve(toys.recipe("soccer", stages=[*stages, {}]))
