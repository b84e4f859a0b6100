"""The training state and the rollout, and how they are sharded over devices."""

from typing import Any

from flax import struct
from jax.sharding import PartitionSpec
from jaxtyping import Array, Int

from agents import Experience
from agents.rl.agent import Memories
from arena.wrappers.autoreset import AutoResetState
from selfplay.league.opponents import ActiveOpponents
from selfplay.league.pool import Pool
from selfplay.training.metric_sums import MetricSums


class TrainState(struct.PyTreeNode):
    """Everything that a resume needs. The shapes don't depend on the number of devices."""

    agent: Any
    pool: Pool | None
    worlds: AutoResetState
    benches: ActiveOpponents | None
    """The active opponents of each group of worlds or, in a game with roles, of each group and role."""
    group_keys: Array
    key: Array
    iteration: Int[Array, ""]
    """The number of updates so far in this stage. Steps would overflow 32 bits, so only the host counts those."""
    exploiter: Any = None
    """In league training, the exploiter's own state."""
    memories: Memories | None = None
    """A recurrent agent's memories, with a row for each of the learner's players."""
    variants: tuple[dict[str, Any], ...] = ()
    """For each of the stage's `variants`, the fields above that it has for itself, by name."""


class Rollout(struct.PyTreeNode):
    experience: Experience
    """The experience of the learner's players, shaped (time, players)."""
    tally: MetricSums
    """The metrics of the worlds, summed over the rollout."""
    results: Int[Array, "slots 3"] | None
    """The learner's wins, draws and losses against each slot of the pool."""
    opponents: Experience | None = None
    """The experience of the frozen players, if it was asked for. Its `log_prob` is zero."""


AXIS = "worlds"
WHOLE: Any = PartitionSpec()
_SPLIT: Any = PartitionSpec(AXIS)
_BY_PLAYER: Any = PartitionSpec(None, AXIS)
STATE_LAYOUT = TrainState(WHOLE, WHOLE, _SPLIT, _SPLIT, _SPLIT, WHOLE, WHOLE, memories=_SPLIT)
ROLLOUT_LAYOUT = Rollout(_BY_PLAYER, WHOLE, WHOLE, _BY_PLAYER)
