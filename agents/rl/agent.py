"""The interface that the training loop needs from a learning algorithm."""

from typing import Any, ClassVar, Generic, TypeVar

from flax import struct
from jaxtyping import Array, Bool, Float
from pydantic import PositiveInt

from agents.networks.network import Memory
from agents.policies.policy import Policy
from arena.mdp.protocol import Observation, Spaces, Task
from arena.utils.settings import Settings

Metrics = dict[str, Array]
Memories = dict[str, Memory]
"""The memory of each of a recurrent agent's networks. The policy's is under `actor`."""


class Experience(struct.PyTreeNode):
    """Consecutive steps of each player that the learner controls."""

    obs: Observation
    action: Array
    log_prob: Float[Array, "*steps"]
    reward: Float[Array, "*steps"]
    next_obs: Observation
    """The observation that the step led to, before any reset."""
    terminated: Bool[Array, "*steps"]
    truncated: Bool[Array, "*steps"]
    valid: Bool[Array, "*steps"]
    """False where the physics failed. Such a step is also truncated."""
    memories: Memories | None = None
    """A recurrent agent's memories before the first step, shaped (1, players, size)."""


class AgentSettings(Settings):
    """The base class of every agent's settings."""

    name: str = ""
    """The agent's name in `agents.AGENTS`."""
    unroll: PositiveInt = 32
    """The number of decisions that each player makes between updates."""


S = TypeVar("S", bound=AgentSettings)


class Agent(Generic[S]):
    """A learning algorithm, written as pure functions of a state whose type the subclass chooses."""

    Settings: ClassVar[type[AgentSettings]] = AgentSettings

    def __init__(self, settings: S, spaces: Spaces) -> None:
        self.settings = settings
        self.spaces = spaces

    @classmethod
    def wrap(cls, task: Task, settings: S, motion: str | None = None) -> Task:
        """The task with anything more that this agent needs to observe. The agent is given the result's `spaces`.

        `motion` names a run's own copy of its clips, which stands in for any clips that the settings name.
        """
        return task

    def init(self, key: Array, parent: Policy | None = None) -> Any:
        """The initial state. If there is a `parent`, the new policy starts out acting as it does."""
        raise NotImplementedError

    def policy(self, state: Any) -> Policy:
        """The policy that this state has learned."""
        raise NotImplementedError

    def blank_memories(self, players: int) -> Memories | None:
        """The memories with which that many players begin an episode, or None if the agent is not recurrent."""
        return None

    def remember(self, state: Any, memories: Memories, obs: Observation) -> Memories:
        """A recurrent agent's memories once it has seen `obs`, which has a row for each of its players."""
        raise NotImplementedError

    def for_acting(self, state: Any) -> Any:
        """The state without any large parts that acting doesn't need. A learner sends this to its workers."""
        return state

    def update(
        self, state: Any, experience: Experience, key: Array, progress: Array, axis_name: str | None = None
    ) -> tuple[Any, Metrics]:
        """Learns from experience shaped (time, players).

        `progress` runs from 0 to 1 over a stage. With `axis_name`, each device holds a part of the players,
        and all must end with the same state.
        """
        raise NotImplementedError
