"""A boxing bout, which is won on points or when the opponent falls."""

from typing import Annotated

import jax
import jax.numpy as jnp
import mujoco
import pydantic
from jaxtyping import Array, Bool

import arena
from arena.tasks.games.boxing import looks, scoring
from arena.tasks.games.boxing.scoring import Forces, Parts, PerPlayer, Posture, Scorecard
from arena.tasks.games.boxing.settings import BoxingSettings

Moment = arena.Moment[Scorecard]
Step = arena.Step[Scorecard]

_FISTS = ("left_fist", "right_fist")
_TARGETS = ("head", "torso")
_START_TURN = 0.3  # the most radians by which a boxer starts turned away from its opponent
_PER_METRE_PER_SECOND = 0.25  # It scales a fist's velocity to about 1.
_CLEAR_LEAD = 3.0  # points, past which all leads look much the same


class Boxing(arena.Game[BoxingSettings, Scorecard]):
    Settings = BoxingSettings

    @property
    def contact_sensors(self) -> dict[str, arena.ContactSensor]:  # type: ignore[override]
        rules = self.settings
        return {
            f"{fist} on {target}": arena.ContactSensor(fist, f"opponent/{target}")
            for fist in rules.fists
            for target in (rules.head, rules.torso)
        }

    @property
    def play_area(self) -> tuple[float, float]:
        return self.settings.ring_size / 2, self.settings.ring_size / 2

    def decorate(self, spec: mujoco.MjSpec) -> None:
        rules = self.settings
        self._check_parts(spec)
        colours = [spec.body(f"{player}/{rules.torso}").geoms[0].rgba.copy() for player in range(2)]
        looks.add_ring(spec, rules.ring_size, colours)
        for player, colour in enumerate(colours):
            for fist in rules.fists:
                looks.add_glove(spec.body(f"{player}/{fist}"), colour)
            if not (rules.robot.mjcf or rules.rival.mjcf):
                looks.dress_humanoid(spec, player, colour)

    def start_face_off(self, key: Array) -> arena.Physics:
        """Starts the boxers on opposite sides of the centre, each roughly facing the other."""
        line_key, yaw_key, pose_key = jax.random.split(key, 3)
        turn, share = jax.random.uniform(line_key, (2,))
        near, far = self.settings.start_gap
        inward = 2 * jnp.pi * (turn + jnp.array([0.0, 0.5]))
        xy = -(near + share * (far - near)) / 2 * jnp.stack([jnp.cos(inward), jnp.sin(inward)], axis=1)
        yaw = inward + jax.random.uniform(yaw_key, (2,), minval=-_START_TURN, maxval=_START_TURN)
        return self.stand_at(pose_key, xy, yaw)

    def first_memory(self, key: Array, players: arena.Players) -> Scorecard:
        return Scorecard.blank(self.settings)

    def next_memory(self, key: Array, now: Moment) -> Scorecard:
        posture = Posture.of(self.settings, now.players, self._parts(now), self._forces(now))
        return self._next_card(now)._replace(posture=posture)

    def features(self, now: Moment) -> list[arena.Feature]:
        players = now.players
        card = now.memory
        parts = self._parts(now)

        def seen(name: str, vectors: Array) -> arena.Feature:
            return arena.Feature.vector(name, players.to_heading(vectors))

        features = [
            *super().features(now),
            seen("opponent.head.offset", parts.targets[::-1, 0] - players.position),
            seen("ring.centre", -players.xy / self.play_area[0]),
            seen("ring.ropes", self._to_ropes(players)),
            arena.Feature.scalar("lead", jnp.tanh(card.lead / _CLEAR_LEAD)),
            arena.Feature.scalar("ahead", jnp.sign(card.lead)),
            arena.Feature.scalar("clinch", jnp.full(2, card.posture.is_clinch)),
        ]
        for index, fist in enumerate(_FISTS):
            features += [
                *(seen(f"{fist}.to_{name}", parts.aims[:, index, target]) for target, name in enumerate(_TARGETS)),
                arena.Feature.scalar(f"{fist}.may_score", card.may_score[:, index]),
                seen(f"opponent.{fist}.offset", parts.fists[::-1, index] - parts.targets[:, 0]),
                seen(f"opponent.{fist}.velocity", parts.fist_velocities[::-1, index] * _PER_METRE_PER_SECOND),
            ]
        return features

    def reward_result(self, step: Step, *, unearned: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.25) -> PerPlayer:
        """1 for a win on points or by a knock-down, `unearned` for any other win, and -1 for a loss.

        So shoving the opponent over, or out of the ring, pays less than boxing does.
        """
        now = step.after
        is_earned = self._is_time_up(now) | self._is_knocked_down(now.players, self._next_card(now))[::-1]
        return jnp.where((step.outcome > 0) & ~is_earned, unearned, step.outcome)

    def reward_points(self, step: Step) -> PerPlayer:
        """The points by which the boxer's lead grew. The two rewards sum to zero."""
        return self._next_card(step.after).lead - step.before.memory.lead

    def reward_punch(self, step: Step) -> PerPlayer:
        """The points that the boxer's own hits scored."""
        return self._next_card(step.after).scored

    def reward_clinch(self, step: Step) -> PerPlayer:
        """-1 in a clinch, and otherwise 0."""
        return jnp.full(2, -step.before.memory.posture.is_clinch.astype(jnp.float32))

    def reward_closing(self, step: Step, *, reach: pydantic.PositiveFloat = 0.8) -> PerPlayer:
        """The metres by which the boxer moved toward its opponent, until their pelvises are `reach` metres apart."""
        before = step.before.players
        gaps = jnp.linalg.norm(before.xy[::-1] - step.after.players.xy, axis=1)
        return jnp.maximum(scoring.gap(before), reach) - jnp.maximum(gaps, reach)

    def ending_ring_out(self, now: Moment) -> arena.Ending:
        """A boxer whose pelvis is beyond the ropes loses."""
        is_outside = jnp.abs(now.players.xy).max(axis=1) > self.settings.ring_size / 2
        return arena.Ending(terminated=is_outside.any(), lost=is_outside)

    def ending_foul(self, now: Moment) -> arena.Ending:
        """A boxer who charges into its opponent or kicks it loses."""
        is_fouling = scoring.is_fouling(self.settings, now.memory.posture, now.players)
        return arena.Ending(terminated=is_fouling.any(), lost=is_fouling)

    def ending_clock(self, now: Moment) -> arena.Ending:
        """When time is up, the boxer with fewer points loses."""
        is_over = self._is_time_up(now)
        return arena.Ending(terminated=is_over, lost=is_over & (self._next_card(now).lead < 0))

    def scoreboard(self, world: arena.World[Scorecard]) -> PerPlayer:
        return world.memory.points

    def metrics(self, now: Moment) -> dict[str, Array]:
        return {"clinch": now.memory.posture.is_clinch.astype(jnp.float32), "gap": scoring.gap(now.players)}

    def summary(self, now: Moment) -> dict[str, Array]:
        card = now.memory
        is_knocked_down = self._is_knocked_down(now.players, card)
        return {
            "hits": card.hits.sum(),
            "own_hits": card.hits,
            "points": card.points,
            "knock_down": is_knocked_down.any(),
            "slip": (now.players.fallen & ~is_knocked_down).any(),
        }

    def _next_card(self, now: Moment) -> Scorecard:
        """The scorecard with the step that led to `now`, for the methods that run before the memory is updated."""
        return scoring.judge(self.settings, now.memory, self._forces(now), now.players, self.dt)

    def _forces(self, now: Moment) -> Forces:
        return jnp.stack([self.contact(now, name).force for name in self.contact_sensors], axis=1).reshape(2, 2, 2)

    def _parts(self, now: Moment) -> Parts:
        rules = self.settings
        upper = self.body_state(now, [*rules.fists, rules.head, rules.torso], centre=True)
        # The feet have a call of their own, so that the compiler drops what nothing reads, such as their velocities.
        feet = self.body_state(now, rules.feet, centre=True)
        return Parts(upper.position[:, :2], upper.velocity[:, :2], upper.position[:, 2:], feet.position)

    def _to_ropes(self, players: arena.Players) -> Array:
        """Points to the ropes that are near, and grows from 0 in the middle half of the ring to 1 at a rope."""
        places = players.xy / self.play_area[0]
        return jnp.sign(places) * jnp.maximum(2 * jnp.abs(places) - 1, 0.0)

    def _is_time_up(self, now: Moment) -> Bool[Array, ""]:
        return now.world.steps >= self.max_steps

    def _is_knocked_down(self, players: arena.Players, card: Scorecard) -> Bool[Array, " players"]:
        return players.fallen & (card.since_hit <= self.settings.knock_down_seconds)

    def _check_parts(self, spec: mujoco.MjSpec) -> None:
        rules = self.settings
        wanted = {"fists": rules.fists, "feet": rules.feet, "head": [rules.head], "torso": [rules.torso]}
        for prefix in ("0/", "1/"):
            known = [each.name.removeprefix(prefix) for each in spec.bodies if each.name.startswith(prefix)]
            solid = [name for name in known if any(geom.contype for geom in spec.body(prefix + name).geoms)]
            for setting, names in wanted.items():
                if missing := [name for name in names if name not in solid]:
                    raise arena.DohyoError(
                        f"A boxer needs two fists, two feet, a head and a torso, but has no solid body {missing[0]!r}."
                        f" Set task.{setting} from these: {', '.join(solid)}."
                    )
