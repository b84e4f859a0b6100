"""A worker, which takes its config and its policy from the learner, and runs the trainer's `collect`."""

import json
import logging
import secrets
import time

import jax

from arena.engines import resolve_engine
from arena.utils.errors import DohyoError
from selfplay.config.config import Config
from selfplay.config.recipes import complete
from selfplay.league.pool import Pool
from selfplay.store.folder import REGISTER_HINT
from selfplay.store.players import load_trained
from selfplay.training.metric_sums import require_finite_rewards
from selfplay.training.state import TrainState
from selfplay.training.trainer import Trainer
from selfplay.workers import wire
from selfplay.workers.broker import Broker
from selfplay.workers.contract import Delivery, Orders, fingerprint, parts_of, worker_config

_POLL_SECONDS = 0.02
_log = logging.getLogger("dohyo")


class Worker:
    def __init__(self, url: str, engine: str = "auto") -> None:
        resolve_engine(engine)  # An unknown name is refused before the worker waits for a learner.
        self._broker = Broker(url)
        self._engine = engine
        self._job: _Job | None = None
        self.rollouts = 0

    def work(self) -> None:
        """Waits for a learner, and plays for it until it finishes. The worker survives the learner's restarts."""
        _log.info("Waiting for a learner at %s.", self._broker.url)
        while True:
            with self._broker.patiently():
                learner, plan, finished = self._broker.read("learner", "plan", "finished").values()
                if finished and self._job is not None and self._job.learner == learner:
                    return
                if finished or not plan:
                    time.sleep(10 * _POLL_SECONDS)
                elif self._job is None or (self._job.learner, self._job.plan) != (learner, plan):
                    self._job = _Job(learner, plan, self._engine)
                # A rollout that was played now would go stale in the queue.
                elif self._broker.waiting() >= self._job.parts:
                    time.sleep(_POLL_SECONDS)
                elif self._job.catch_up(self._broker):
                    self._broker.push(self._job.play(self._broker.token), bound=2 * self._job.parts)
                    self.rollouts += 1


class _Job:
    """One stage of one learner's run."""

    def __init__(self, learner: bytes, plan: bytes, engine: str) -> None:
        self.learner = learner
        self.plan = plan
        config, self._stage, controller = _read_plan(plan)
        self.parts = parts_of(config)
        self._fingerprint = fingerprint(config)
        own = worker_config(config).model_copy(update={"engine": engine})
        self._trainer = trainer = Trainer(own, self._stage, (), load_trained(controller) if controller else None)
        self._collect = jax.jit(self._collect_afresh, out_shardings=(trainer.shardings, None))
        self._state = jax.jit(trainer.init, out_shardings=trainer.shardings)(_fresh_key())
        self._at: bytes | None = None
        self._serials: bytes | None = None
        _log.info("Playing %s in %d worlds, on %s.", trainer.task.settings.name, own.num_envs, trainer.config.engine)

    def catch_up(self, broker: Broker) -> bool:
        """Loads the learner's newest state. It returns False if the board no longer belongs to this job."""
        at, serials = broker.read("at", "serials").values()
        if at == self._at:
            return True
        heavy = ["orders"] if serials == self._serials else ["orders", "opponents"]
        board = broker.read("learner", "plan", "serials", "at", *heavy)
        if (board["learner"], board["plan"], board["serials"]) != (self.learner, self.plan, serials):
            return False
        if not all(board[name] for name in heavy):
            return False
        try:
            orders = wire.unpack(board["orders"], Orders.of(self._state, self._trainer.agent))
            self._take_up(orders, board.get("opponents"))
        except wire.MalformedError:
            raise DohyoError("The learner's state doesn't fit here. Give it and its workers the same code.") from None
        self._at = board["at"]
        self._serials = serials
        return True

    def play(self, worker: str) -> bytes:
        self._state, rollout = self._collect(self._state, _fresh_key())
        require_finite_rewards({name: float(mean.total) for name, mean in rollout.tally.items()})
        header = {"config": self._fingerprint, "learner": self.learner.decode(errors="replace"), "worker": worker}
        moment = {"stage": self._stage, "at": int(self._state.iteration)}
        return wire.pack(header | moment, Delivery(rollout, self._state.pool and self._state.pool.serials))

    def _take_up(self, orders: Orders, opponents: bytes | None) -> None:
        state = self._state.replace(agent=orders.agent, iteration=orders.iteration)
        if orders.pool is not None and state.pool is not None:
            policies = state.pool.policies if opponents is None else wire.unpack(opponents, state.pool.policies)
            pool: Pool = jax.device_put(orders.pool.replace(policies=policies))
            state = self._trainer.with_pool(state, pool) if self._at is None else state.replace(pool=pool)
        self._state = jax.device_put(state, self._trainer.shardings)

    def _collect_afresh(self, state: TrainState, key: jax.Array) -> tuple[TrainState, object]:
        """Collects a rollout with new random keys, because a worker may play twice for one iteration."""
        return self._trainer.collect(state.replace(group_keys=jax.random.split(key, len(state.group_keys))))


def _read_plan(plan: bytes) -> tuple[Config, int, str]:
    """Returns the learner's config, its stage, and the name of the version of the controller that it uses."""
    try:
        content = json.loads(plan)
        if content["format"] == wire.FORMAT:
            config = complete(Config.parse(content["config"]))
            return config, range(len(config.stages))[content["stage"]], str(content.get("controller", ""))
    except DohyoError as error:
        raise DohyoError(f"In the learner's config: {error} {REGISTER_HINT}") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DohyoError(f"The data in Redis is not from a Dohyo learner ({error}).") from error
    raise DohyoError("The learner has another version of Dohyo. Give it and its workers the same one.")


def _fresh_key() -> jax.Array:
    return jax.random.fold_in(jax.random.PRNGKey(secrets.randbits(31)), secrets.randbits(31))
