"""PPO that also copies the shipped striker's walk to a place, while the player should cover.

A policy that has only ever run at the ball is slow to learn from a reward that it should stay away.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import NonNegativeFloat

from agents import Policy
from agents.networks.attention import Entities
from agents.rl.agent import Metrics
from agents.rl.losses import PerSample
from arena.mdp.commands import PLAYS
from arena.mdp.protocol import Spaces
from arena.utils import frames
from arena.utils.errors import DohyoError
from selfplay.store.players import load_trained
from selfplay.training.getup_ppo import GetupPPO, GetupPPOSettings, cloning_loss, is_down

_TEACHER = "pretrained:strike-v2"  # A run doesn't keep a copy of it, so it must be a version that never changes.
_SPEED = 1.5  # m/s, the teacher's fastest command
_TURN_RATE = 1.5  # rad/s, likewise
_TURN_GAIN = 2.0  # rad/s for each radian by which the player faces the wrong way
_ARRIVED = 0.5  # metres from its place, within which a player stands and faces the ball
_PLACE = ("cover.offset.x", "cover.offset.y")
_BALL = ("ball.offset.x", "ball.offset.y")


class SoccerPPOSettings(GetupPPOSettings):
    name: str = "soccer_ppo"
    cover_weight: NonNegativeFloat = 0.1
    """The weight of the squared distance from the striker's action, on steps on which the player should cover."""


class SoccerPPO(GetupPPO):
    Settings = SoccerPPOSettings

    def __init__(self, settings: SoccerPPOSettings, spaces: Spaces) -> None:
        super().__init__(settings, spaces)
        self._cover_weight = settings.cover_weight
        if not self._cover_weight:
            return
        self._striker = load_trained(_TEACHER).policy
        needed = {*self._striker.features, *_PLACE, "cover.wanted"} - set(PLAYS.columns)
        if not needed <= set(spaces.features) or spaces.actions != self._striker.actions:
            raise DohyoError(
                "To learn covering from the striker, a soccer player needs the default body, and the features"
                " `default` and `cover`. Otherwise set agent.cover_weight=0, and also any stages.N.agent.cover_weight."
            )

    def further_loss(
        self, policy: Policy, features: Array, entities: Entities | None, action: Array
    ) -> tuple[PerSample, Metrics]:
        getup_loss, metrics = super().further_loss(policy, features, entities, action)
        if not self._cover_weight:
            return getup_loss, metrics
        named = dict(zip(self.spaces.features, features.T, strict=True))
        place, ball = (jnp.stack([named[name] for name in names], axis=1) for names in (_PLACE, _BALL))
        command = dict.fromkeys(PLAYS.columns, jnp.zeros_like(named["height"])) | steering(place, ball)
        wanted = self._striker.best(jnp.stack([(named | command)[name] for name in self._striker.features], axis=1))
        should_cover = (named["cover.wanted"] > 0.5) & ~is_down(features, self.spaces)
        loss = cloning_loss(action, wanted, should_cover)
        return getup_loss + self._cover_weight * loss, metrics | {"cover_loss": loss}


def steering(place: Float[Array, "players 2"], ball: Float[Array, "players 2"]) -> dict[str, Array]:
    """The command to run to a place, and to face the ball from there. Both are offsets in the heading frame."""
    has_arrived = frames.length(place) < _ARRIVED
    ahead, left = jnp.where(has_arrived[:, None], ball, place).T
    return {
        "command.forward": jnp.where(has_arrived, 0.0, _SPEED * jnp.maximum(place[:, 0], 0.0)),
        "command.turn": jnp.clip(_TURN_GAIN * jnp.arctan2(left, ahead), -_TURN_RATE, _TURN_RATE),
    }
