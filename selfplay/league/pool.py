"""The pool of past policies, kept on the device, with the learner's results against each."""

import enum
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from agents import Policy
from agents.policies.growing import with_room_for
from arena.mdp.protocol import Spaces
from arena.utils import trees
from arena.utils.errors import DohyoError

LOGITS_PER_ELO = math.log(10) / 400
_LEAST_DANGER = 0.1  # With this, the gap in time still decides among opponents that never win.


class Kind(enum.IntEnum):
    SNAPSHOT = 0
    SEED = 1
    EXPLOITER = 2


class Pool(struct.PyTreeNode):
    """Opponents in a fixed number of slots. All results are from the learner's point of view.

    In a game with roles, each role has its own pool, and this object holds those pools one after another.
    """

    policies: Policy
    """The opponents' weights, with one row for each slot."""
    serials: Int[Array, " slots"]
    """Each opponent's serial number, which counts them in the order of joining. An empty slot has -1."""
    kinds: Int[Array, " slots"]
    joined: Int[Array, " slots"]
    """The iteration of the stage at which each opponent joined."""
    results: Int[Array, "slots 3"]
    """The learner's total wins, draws and losses against each opponent."""
    games: Float[Array, " slots"]
    score: Float[Array, " slots"]
    """The learner's points in `games`, with a half for a draw. Both decay, because the learner changes."""
    ratings: Float[Array, " slots"]
    learner_rating: Float[Array, ""]
    roles: tuple[str, ...] = struct.field(pytree_node=False, default=())

    @classmethod
    def create(
        cls, slots: int, seeds: Sequence[Policy] = (), first: Policy | None = None, roles: tuple[str, ...] = ()
    ) -> "Pool":
        """A pool that holds the seeds, and then the learner's `first` policy."""
        if roles:
            parts = [
                cls.create(slots, [s.for_role(role) for s in seeds], first and first.for_role(role)) for role in roles
            ]
            return _join(parts, roles)
        if seeds and first is not None:
            first = _reading_as(seeds[0], first)
        members = [(seed, Kind.SEED) for seed in seeds] + ([] if first is None else [(first, Kind.SNAPSHOT)])
        whole = jnp.zeros(slots, jnp.int32)
        real = jnp.zeros(slots)
        policies = trees.repeat(members[-1][0], slots)
        results = jnp.zeros((slots, 3), jnp.int32)
        pool = cls(policies, whole - 1, whole, whole, results, real, real, real, jnp.zeros(()))
        for policy, kind in members:
            pool = pool.add(policy, kind=kind)
        return pool

    @property
    def filled(self) -> Bool[Array, " slots"]:
        return self.serials >= 0

    @property
    def is_snapshot(self) -> Bool[Array, " slots"]:
        return self.filled & (self.kinds == Kind.SNAPSHOT.value)

    @property
    def newest(self) -> Int[Array, ""]:
        return self.serials.max()

    def parts(self) -> list["Pool"]:
        """The pool of each role. Without roles, the list holds only this pool."""
        if not self.roles:
            return [self]
        rows = trees.split_axis(self.replace(learner_rating=None, roles=()), len(self.roles))
        return [trees.take(rows, row).replace(learner_rating=self.learner_rating) for row in range(len(self.roles))]

    def win_rates(self, prior_games: float = 1.0) -> Float[Array, " slots"]:
        """The learner's recent points per game against each opponent. It drifts to 0.5 if the two don't play."""
        return (self.score + prior_games / 2) / (self.games + prior_games)

    def expired(self, delta: float, newest: Array) -> Bool[Array, " slots"]:
        """Marks the snapshots whose serial number is below `delta * newest`."""
        return self.is_snapshot & (self.serials.astype(jnp.float32) < delta * newest.astype(jnp.float32))

    def add(self, policy: Policy, iteration: Array | int = 0, kind: Kind = Kind.SNAPSHOT, delta: float = 0.0) -> "Pool":
        """Adds a policy at the learner's rating. A full pool drops its least useful opponent.

        If the sampler draws only snapshots `delta * n` to `n`, where `n` is the newest, older ones are dropped first.
        """
        if not self.roles:
            return self._put(jnp.argmin(self._worth(delta)), policy, iteration, kind, self.learner_rating)
        # A policy's roles leave together. Each joins at its predecessor's rating, which includes the role's advantage.
        parts = self.parts()
        slot = jnp.argmin(sum(part._worth(delta) / len(parts) for part in parts))
        newest = jnp.argmax(parts[0].serials)
        pairs = zip(parts, map(policy.for_role, self.roles), strict=True)
        return _join([part._put(slot, own, iteration, kind, part.ratings[newest]) for part, own in pairs], self.roles)

    def _put(self, slot: Array, policy: Policy, iteration: Array | int, kind: Kind, rating: Array) -> "Pool":
        policy = _reading_as(trees.take(self.policies, 0), policy)
        policy = policy.replace(symmetric=self.policies.symmetric)  # The flag matters only in training.
        own, new = jax.eval_shape(lambda policies: (trees.take(policies, 0), policy), self.policies)
        if own != new:
            raise DohyoError(f"A pool holds networks of one shape: {_describe(own)}, not {_describe(new)}.")
        who = {"serials": self.newest + 1, "kinds": kind.value, "joined": iteration, "ratings": rating}
        row = who | dict.fromkeys(["results", "games", "score"], 0)
        return self.replace(
            policies=jax.tree.map(lambda stack, leaf: stack.at[slot].set(leaf), self.policies, policy),
            **{name: getattr(self, name).at[slot].set(value) for name, value in row.items()},
        )

    def record(self, results: Int[Array, "slots 3"], fade: float, elo_k: float) -> "Pool":
        """Records an iteration's wins, draws and losses. Earlier results are multiplied by `fade`."""
        wins, draws, losses = results.astype(jnp.float32).T
        games = wins + draws + losses
        score = wins + draws / 2
        expected = games * jax.nn.sigmoid((self.learner_rating - self.ratings) * LOGITS_PER_ELO)
        # An iteration's bouts are rated all at once, and thousands of them at the full K would overshoot.
        gains = (score - expected) * elo_k / jnp.maximum(1.0, games.sum() * elo_k * LOGITS_PER_ELO)
        return self.replace(
            results=self.results + results,
            games=fade * self.games + games,
            score=fade * self.score + score,
            ratings=self.ratings - gains,
            learner_rating=self.learner_rating + gains.sum(),
        )

    def _worth(self, delta: float) -> Float[Array, " slots"]:
        """How useful each opponent is: the gap in time that dropping it would leave, times how often it wins.

        Empty slots are worth least. Next come the snapshots that can't be drawn once the new policy has joined.
        """
        order = jnp.argsort(self.serials)
        serials = self.serials[order].astype(jnp.float32)
        gaps = jnp.append(serials[1:], serials[-1] + 1) - jnp.append(-1.0, serials[:-1])
        worth = jnp.zeros_like(gaps).at[order].set(gaps) * (1 - self.win_rates() + _LEAST_DANGER)
        expired = self.expired(delta, self.newest + 1)
        age = (self.newest + 1 - self.serials).astype(jnp.float32)
        oldest = jnp.min(self.serials, where=self.is_snapshot & ~expired, initial=jnp.iinfo(jnp.int32).max)
        cases = [~self.filled, expired, self.kinds == Kind.SEED.value, self.serials == oldest]
        return jnp.select(cases, [-jnp.inf, -age, jnp.inf, jnp.finfo(jnp.float32).max], worth)


def _reading_as(member: Policy, policy: Policy) -> Policy:
    """The policy, with zero weights on the features, the entities and the units that only the pool's seeds have."""
    if set(policy.features) < set(member.features):
        policy = policy.adapt(Spaces(member.features, policy.actions, policy.discrete, entities=policy.entities))
    return with_room_for([member], policy)


def _join(parts: list[Pool], roles: tuple[str, ...]) -> Pool:
    slots = trees.merge_axes(trees.stack([part.replace(learner_rating=None) for part in parts]))
    return slots.replace(learner_rating=parts[0].learner_rating, roles=roles)


def _describe(policy: Policy) -> str:
    attention = f", attention {policy.attention}" * bool(policy.attention)
    sizes = f"{len(policy.features)} features{attention}, layers {policy.hidden} and {len(policy.actions)} actions"
    return f"{sizes} ({policy.network})"
