"""The judge of a bout, which turns contact forces and the boxers' movements into points."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

import arena
from arena.tasks.games.boxing.settings import BoxingSettings

PerPlayer = Float[Array, " players"]
Forces = Float[Array, "players fists targets"]
"""The force of each player's left and right fist on the opponent's head and torso, in newtons."""


class Parts(NamedTuple):
    """The centres of the parts that the rules speak of, in the world frame. A boxer's targets are its own."""

    fists: Float[Array, "players fists 3"]
    fist_velocities: Float[Array, "players fists 3"]
    targets: Float[Array, "players targets 3"]
    feet: Float[Array, "players feet 3"]

    @property
    def aims(self) -> Float[Array, "players fists targets 3"]:
        """The vector from each fist to the opponent's head and torso."""
        return self.targets[::-1, None] - self.fists[:, :, None]


class Posture(NamedTuple):
    """What the judge saw as a step began. After an impact it is too late to see how fast the fist was."""

    is_drawn_back: Bool[Array, "players fists"]
    is_thrown: Bool[Array, "players fists"]
    is_kicking: Bool[Array, " players"]
    is_clinch: Bool[Array, ""]

    @classmethod
    def at_rest(cls) -> "Posture":
        no = jnp.zeros((2, 2), bool)
        return cls(is_drawn_back=no, is_thrown=no, is_kicking=no[0], is_clinch=no[0, 0])

    @classmethod
    def of(cls, rules: BoxingSettings, players: arena.Players, parts: Parts, forces: Forces) -> "Posture":
        distances = jnp.linalg.norm(parts.aims, axis=-1)
        swings = parts.fist_velocities - players.velocity[:, None]
        speeds = (swings[:, :, None] * parts.aims).sum(axis=-1) / distances
        trunks = jnp.concatenate([parts.targets, players.position[:, None]], axis=1)
        gaps = jnp.linalg.norm(trunks[0, :, None] - trunks[1, None], axis=-1)
        return cls(
            is_drawn_back=(distances.min(axis=-1) >= rules.draw_back) & ~forces.any(axis=-1),
            is_thrown=(speeds.max(axis=-1) >= rules.min_speed) | (rules.min_speed == 0),
            is_kicking=parts.feet[..., 2].max(axis=1) > rules.kick_height,
            is_clinch=gaps.min() < rules.clinch_distance,
        )


class Scorecard(NamedTuple):
    """The state of a bout."""

    points: PerPlayer
    scored: PerPlayer
    """The points that hits earned in the last step."""
    hits: PerPlayer
    since_hit: PerPlayer
    """The seconds since the boxer last took a hit."""
    is_spent: Bool[Array, "players fists"]
    """Whether the fist has struck, and has not been drawn back since."""
    impacts: Forces
    """The forces of the hits that began in the last step."""
    posture: Posture

    @classmethod
    def blank(cls, rules: BoxingSettings) -> "Scorecard":
        zeros = jnp.zeros(2, jnp.float32)
        long_ago = zeros + 2 * rules.knock_down_seconds
        no_impacts = jnp.zeros((2, 2, 2), jnp.float32)
        return cls(zeros, zeros, zeros, long_ago, jnp.zeros((2, 2), bool), no_impacts, Posture.at_rest())

    @property
    def lead(self) -> PerPlayer:
        return self.points - self.points[::-1]

    @property
    def may_score(self) -> Bool[Array, "players fists"]:
        return ~self.is_spent | self.posture.is_drawn_back


def judge(rules: BoxingSettings, card: Scorecard, forces: Forces, players: arena.Players, dt: float) -> Scorecard:
    """Returns the scorecard after a step that had these forces. Its posture is still the old one."""
    is_striking = forces.sum(axis=-1) >= rules.min_force
    is_hit = is_striking & card.may_score & card.posture.is_thrown & ~card.posture.is_clinch
    impacts = jnp.where(is_hit[..., None], forces, 0.0)
    # An impact may straddle two control steps, so the force of the second step is added to that of the first.
    remainders = jnp.where(card.impacts.any(axis=-1, keepdims=True), forces, 0.0)
    scored = _worth(rules, impacts) + _worth(rules, card.impacts + remainders) - _worth(rules, card.impacts)
    deducted = rules.deduction * dt * _is_evading(rules, players).astype(jnp.float32)
    return card._replace(
        points=jnp.maximum(card.points + scored - deducted, 0.0),
        scored=scored,
        hits=card.hits + is_hit.sum(axis=1, dtype=jnp.float32),
        since_hit=jnp.where(is_hit[::-1].any(axis=1), 0.0, card.since_hit + dt),
        is_spent=is_striking | ~card.may_score,
        impacts=impacts,
    )


def is_fouling(rules: BoxingSettings, posture: Posture, players: arena.Players) -> Bool[Array, " players"]:
    """Whether each boxer charges into its opponent or kicks it."""
    is_charging = posture.is_clinch & (_advance(players) > rules.charge_speed)
    return is_charging | (posture.is_kicking & players.touching)


def gap(players: arena.Players) -> Float[Array, ""]:
    """The horizontal distance between the pelvises, in metres."""
    return jnp.linalg.norm(players.xy[0] - players.xy[1])


def _worth(rules: BoxingSettings, forces: Forces) -> PerPlayer:
    """The points for hits of these forces. A fist that meets both targets shares the cap between them."""
    weighted = rules.head_points * forces[..., 0] + rules.torso_points * forces[..., 1]
    return (weighted / jnp.maximum(forces.sum(axis=-1), rules.max_force)).sum(axis=1)


def _is_evading(rules: BoxingSettings, players: arena.Players) -> Bool[Array, " players"]:
    is_running = (gap(players) > rules.max_gap) & (_advance(players) < -rules.retreat_speed)
    facing = (players.heading * _toward_opponent(players)).sum(axis=1)
    return is_running | (facing < float(np.cos(np.radians(rules.max_turn))))


def _advance(players: arena.Players) -> PerPlayer:
    """Each pelvis's speed toward the other, in m/s."""
    return (players.velocity[:, :2] * _toward_opponent(players)).sum(axis=1)


def _toward_opponent(players: arena.Players) -> Float[Array, "players 2"]:
    return (players.xy[::-1] - players.xy) / jnp.maximum(gap(players), 1e-6)
