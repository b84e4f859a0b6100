"""The learner, which publishes its policy, checks the rollouts that come back, and runs the trainer's `update`."""

import collections
import json
import logging
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from agents import Policy
from agents.rl.agent import Metrics
from arena.utils.errors import DohyoError
from selfplay.store.shipped import VERSIONS, Versions, as_of, is_shipped
from selfplay.training.state import Rollout, TrainState
from selfplay.training.trainer import Trainer
from selfplay.utils import hosts
from selfplay.workers import wire
from selfplay.workers.broker import Broker
from selfplay.workers.contract import Delivery, Orders, fingerprint, parts_of

_REASONS = ("stale", "malformed", "non_finite", "foreign", "crowded_out")
_PATIENCE_SECONDS = 60
_log = logging.getLogger("dohyo")


class InterruptedWaitError(Exception):
    """A signal came while the learner was waiting for rollouts. The training state is unchanged."""


class Learner:
    def __init__(
        self, trainer: Trainer, broker: Broker, interrupted: Callable[[], bool], versions: Versions = VERSIONS
    ) -> None:
        """`versions` says which shipped policies the run's names mean. A worker loads its controller by name."""
        config = trainer.config
        if hosts.are_several() or config.league.exploiters.share:
            raise DohyoError("A learner that workers feed runs on one host, and without league.exploiters.")
        own = jax.eval_shape(lambda key: trainer.agent.policy(trainer.agent.init(key)), jax.random.PRNGKey(0))
        if any((seed.network, seed.shape) != (own.network, own.shape) for seed in trainer.seeds):
            raise DohyoError(
                "With workers, league.seeds must have the layers of agent.hidden, and the agent's network, attention"
                " and memory_size."
            )
        if any(seed.features != own.features for seed in trainer.seeds):
            raise DohyoError("With workers, league.seeds can read only the features that task.observations gives.")
        if config.control.controller and not is_shipped(config.control.controller):
            raise DohyoError("With workers, control.controller must be a shipped policy, which each of them has.")
        self._trainer = trainer
        self._controller = as_of(versions, config.control.controller)
        self._broker = broker
        self._interrupted = interrupted
        self._parts = parts_of(config)
        self._fingerprint = fingerprint(config)
        self._posted_serials: bytes | None = None
        state = jax.eval_shape(trainer.init, jax.random.PRNGKey(0))
        rollout = jax.eval_shape(trainer.collect, state)[1]
        part = jax.eval_shape(lambda whole: jax.tree.map(lambda x: x[:, :: self._parts], whole), rollout.experience)
        self._like = Delivery(rollout.replace(experience=part), state.pool and state.pool.serials)
        if max(map(wire.size_of, (self._like, state.pool, state.agent))) > wire.MAX_BYTES:
            raise DohyoError(
                f"A rollout or the pool is over the {wire.MAX_BYTES // 10**6} MB that a message can hold."
                " Raise workers.parts, or lower num_envs or league.pool_size."
            )

    def init(self, key: Array, parent: Policy | None = None) -> TrainState:
        return self._trainer.init(key, parent)

    @property
    def shardings(self) -> TrainState:
        return self._trainer.shardings

    def compile(self) -> Callable[[TrainState], tuple[TrainState, Metrics]]:
        update = jax.jit(self._trainer.update, donate_argnums=0, out_shardings=(self.shardings, None))

        def iterate(state: TrainState) -> tuple[TrainState, Metrics]:
            rollout, figures = self._receive(state)
            state, metrics = update(state, rollout)
            return state, metrics | {f"workers/{name}": np.float32(value) for name, value in figures.items()}

        return iterate

    def _receive(self, state: TrainState) -> tuple[Rollout, dict[str, float]]:
        """Waits until there are enough valid rollouts for one update."""
        iteration = int(state.iteration)
        is_posted = False
        quiet_since = time.monotonic()
        dropped = collections.Counter(dict.fromkeys(_REASONS, 0))
        headers = []
        deliveries: list[Delivery] = []
        while len(deliveries) < self._parts:
            if self._interrupted():
                raise InterruptedWaitError
            if time.monotonic() - quiet_since > _PATIENCE_SECONDS:
                _log.warning("No rollout for a minute. Start a worker with: dohyo worker --redis=%s", self._broker.url)
                quiet_since = time.monotonic()
            with self._broker.patiently():
                if not (holds_board := self._broker.holds_board()) or not is_posted:
                    self._post(state, everything=not holds_board)
                    dropped["crowded_out"] += self._broker.take_crowded_out()
                    is_posted = True
                if (message := self._broker.pop()) is None:
                    continue
                if isinstance(verdict := self._inspect(message, iteration), str):
                    dropped[verdict] += 1
                    continue
                headers.append(wire.read_header(message))
                deliveries.append(verdict)
                quiet_since = time.monotonic()
        figures = {"count": len({h["worker"] for h in headers}), "lag": iteration - np.mean([h["at"] for h in headers])}
        return _join(deliveries, state), figures | {f"dropped/{reason}": count for reason, count in dropped.items()}

    def _post(self, state: TrainState, everything: bool) -> None:
        serials = np.asarray(state.pool.serials).tobytes() if state.pool else b""
        plan = {"config": self._trainer.config.to_dict(), "stage": self._trainer.stage, "format": wire.FORMAT}
        plan["controller"] = self._controller
        orders = wire.pack({}, Orders.of(state, self._trainer.agent))
        fields = {"plan": json.dumps(plan).encode(), "orders": orders, "serials": serials}
        if everything or serials != self._posted_serials:
            fields["opponents"] = wire.pack({}, state.pool and state.pool.policies)
        self._broker.post(fields | {"at": str(int(state.iteration)).encode()})
        self._posted_serials = serials

    def _inspect(self, message: bytes, iteration: int) -> Delivery | str:
        """Returns the delivery if it is valid, and otherwise the reason for dropping it."""
        try:
            header = wire.read_header(message, config=str, learner=str, worker=str, stage=int, at=int)
            if header["config"] != self._fingerprint:
                return "foreign"
            is_ours = (header["learner"], header["stage"]) == (self._broker.token, self._trainer.stage)
            if not is_ours or not 0 <= iteration - header["at"] <= self._trainer.config.workers.max_lag:
                return "stale"
            delivery = wire.unpack(message, self._like)
        except wire.MalformedError:
            return "malformed"
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(delivery)):
            return "non_finite"
        spaces = self._trainer.spaces
        action = delivery.rollout.experience.action
        return "malformed" if spaces.discrete and ((action < 0) | (action >= len(spaces.actions))).any() else delivery


def _join(deliveries: list[Delivery], state: TrainState) -> Rollout:
    """Joins the deliveries into one rollout. Results against an opponent that has since left its slot are dropped."""
    rollouts = [delivery.rollout for delivery in deliveries]
    experience = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *(r.experience for r in rollouts))
    sums = jax.tree.map(lambda *parts: np.sum(parts, axis=0), *(r.tally for r in rollouts))
    if state.pool is None:
        return Rollout(experience, sums, None)
    serials = np.asarray(state.pool.serials)
    counted = [np.asarray(d.rollout.results) * (serials == d.serials)[:, None] for d in deliveries]
    return Rollout(experience, sums, jnp.asarray(np.sum(counted, axis=0, dtype=np.int32)))
