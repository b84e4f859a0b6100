"""The messages and the settings that a learner and its workers must agree on."""

import hashlib
import json
import math
from typing import Any

from flax import struct
from jaxtyping import Array, Int

from agents import Agent
from arena.utils.errors import DohyoError
from selfplay.config.config import Config
from selfplay.league.pool import Pool
from selfplay.training.state import Rollout, TrainState
from selfplay.workers.wire import FORMAT

_PARTS = 4


class Orders(struct.PyTreeNode):
    """What the learner publishes after each update. The pool's weights seldom change, so they are sent separately."""

    agent: Any
    pool: Pool | None
    iteration: Int[Array, ""]

    @classmethod
    def of(cls, state: TrainState, agent: Agent) -> "Orders":
        return cls(agent.for_acting(state.agent), state.pool and state.pool.replace(policies=None), state.iteration)


class Delivery(struct.PyTreeNode):
    rollout: Rollout
    serials: Int[Array, " slots"] | None
    """The serial number of the opponent in each slot of the pool when the results were counted."""


def parts_of(config: Config) -> int:
    groups = config.league.groups or 1
    parts = config.workers.parts or math.gcd(_PARTS, groups)
    if groups % parts:
        raise DohyoError(f"workers.parts ({parts}) must divide league.groups ({groups}).")
    return parts


def worker_config(config: Config) -> Config:
    """The config for one part of the worlds."""
    parts = parts_of(config)
    # A stage's length is in steps, and a worker plays only a part of each iteration's steps.
    stages = tuple(stage.model_copy(update={"steps": math.ceil((stage.steps or 1) / parts)}) for stage in config.stages)
    league = config.league.model_copy(update={"groups": (config.league.groups or 1) // parts})
    return config.model_copy(update={"num_envs": config.num_envs // parts, "league": league, "stages": stages})


def fingerprint(config: Config) -> str:
    return hashlib.sha256(json.dumps([FORMAT, config.identity, parts_of(config)], sort_keys=True).encode()).hexdigest()
