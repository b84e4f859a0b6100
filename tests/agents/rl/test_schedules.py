import jax
import jax.numpy as jnp
import pytest

import agents
from tests import toys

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
