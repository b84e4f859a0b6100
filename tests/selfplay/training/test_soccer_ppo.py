import jax.numpy as jnp
import numpy as np
import pytest

import arena
from arena import DohyoError
from selfplay.store.players import load_trained
from selfplay.training.soccer_ppo import SoccerPPO, SoccerPPOSettings, steering


@pytest.mark.parametrize(
    ("place", "ball", "forward", "turn"),
    [((1, 0), (0, 1), 1.5, 0), ((0, -1), (0, 1), 0, -1.5), ((-0.9, 0.1), (1, 0), 0, 1.5), ((0.3, 0), (0, 1), 0, 1.5)],
)
def test_a_covering_player_is_steered_to_its_place_and_then_faces_the_ball(place, ball, forward, turn):
    command = steering(jnp.array([place], float), jnp.array([ball], float))
    np.testing.assert_allclose([command["command.forward"][0], command["command.turn"][0]], [forward, turn], atol=1e-6)


@pytest.mark.parametrize(("should_cover", "height", "is_copied"), [(1, 0.8, True), (0, 0.8, False), (1, 0.3, False)])
def test_the_striker_is_copied_only_by_a_covering_player_who_is_up(should_cover, height, is_copied):
    spaces = arena.make("soccer", engine="native", observations={"actor": "default,cover"}).spaces
    values = {"height": height, "up.z": 1.0, "cover.wanted": should_cover, "cover.offset.x": 1.0}
    striker = load_trained("pretrained:strike").policy
    running = values | {"command.forward": 1.5}
    wanted = striker.best(jnp.array([[running.get(name, 0.0) for name in striker.features]]))
    features = jnp.array([[values.get(name, 0.0) for name in spaces.features]])
    agent = SoccerPPO(SoccerPPOSettings(getup_weight=0, cover_weight=2), spaces)
    loss, _ = agent.further_loss(None, features, None, wanted + 0.5)
    np.testing.assert_allclose(loss, 2 * 21 * 0.25 * is_copied, atol=1e-4)


def test_covering_cannot_be_taught_without_its_feature():
    spaces = arena.make("soccer", engine="native").spaces
    with pytest.raises(DohyoError, match=r"set agent\.cover_weight=0"):
        SoccerPPO(SoccerPPOSettings(), spaces)
