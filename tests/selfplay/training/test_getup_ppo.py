import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from selfplay.store.players import load_trained
from selfplay.training.getup_ppo import GetupPPO, GetupPPOSettings


def agent_of(task, **settings):
    return GetupPPO(GetupPPOSettings(**settings), task.spaces)


@pytest.mark.parametrize(("height", "uprightness", "is_down"), [(0.8, 0.9, False), (0.3, 0.9, True), (0.8, 0.0, True)])
def test_the_get_up_policy_is_copied_only_while_the_player_is_down(height, uprightness, is_down):
    task = arena.make("strike", engine="native")
    teacher = load_trained("pretrained:getup").policy
    values = {"height": height, "up.z": uprightness}
    features = jnp.array([[values.get(name, 0.1) for name in task.spaces.features]])
    wanted = teacher.act({"state": features}, task.spaces, jax.random.key(0))
    loss, _ = agent_of(task, getup_weight=2).further_loss(teacher, features, None, wanted + 0.5)
    np.testing.assert_allclose(loss, 2 * 21 * 0.25 * is_down, atol=1e-4)


@pytest.mark.parametrize(("weight", "warnings"), [(0.3, 1), (0, 0)])
def test_a_policy_that_the_teacher_does_not_fit_trains_without_it_after_a_warning(weight, warnings, monkeypatch):
    said = []
    monkeypatch.setattr("selfplay.training.getup_ppo._log.warning", lambda *words: said.append(words))
    task = arena.make("strike", engine="native", observations={"drop": "height"})
    features = jnp.zeros((1, len(task.spaces.features)))
    loss, _ = agent_of(task, getup_weight=weight).further_loss(None, features, None, jnp.ones((1, 21)))
    assert not loss.any()
    assert len(said) == warnings
