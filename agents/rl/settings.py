"""The settings that all actor-critic agents share."""

from typing import Annotated

import pydantic
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from agents.networks.attention import HEADS
from agents.networks.network import Network
from agents.networks.registry import NETWORKS
from agents.rl.agent import AgentSettings
from agents.rl.optimizers import OPTIMIZERS
from arena.utils.settings import Share, split_commas

Width = Annotated[PositiveInt, pydantic.Field(le=8192)]


def _known_network(name: str) -> str:
    if not isinstance(NETWORKS[name], Network):  # An unknown name raises an error that lists the known ones.
        raise ValueError("its entry in agents.NETWORKS is not a Network. Wrap a Flax module in agents.FlaxNetwork")
    return name


class ActorCriticSettings(AgentSettings):
    network: Annotated[str, pydantic.AfterValidator(_known_network)] = "mlp"
    """The architecture of the actor and the critic: `mlp`, the recurrent `gru`, or your own in `agents.NETWORKS`."""
    hidden: Annotated[tuple[Width, ...], pydantic.BeforeValidator(split_commas)] = (128, 128)
    """The widths of the actor's layers, and of the critic's."""
    attention: Annotated[int, pydantic.Field(ge=0, le=8192, multiple_of=HEADS)] = 0
    """The width of each network's attention to the task's entities. At 0 they read `obs["state"]` alone."""
    memory_size: Annotated[int, pydantic.Field(ge=0, le=2048, validate_default=True)] = 0
    """The size of a recurrent network's state. 0 takes the network's default, which is 64 for `gru`."""
    symmetric: bool = True
    """Whether both networks are held to the task's left-right symmetry, if it has one."""
    initial_std: PositiveFloat = 0.35
    """The standard deviation of continuous actions at the start of training. It is learned from there."""
    max_std: PositiveFloat | None = None
    """The largest standard deviation of continuous actions. A parent policy's is lowered to it. None sets no limit."""
    optimizer: str = "adam"
    """The name of an entry of `agents.OPTIMIZERS`, which has `adam` and `soap`. It trains the actor and the critic."""
    learning_rate: PositiveFloat = 8e-4
    """The learning rate at the start of each stage."""
    final_learning_rate_share: Share = 0.2
    """The learning rate falls linearly to this share of its first value over a stage."""
    epochs: PositiveInt = 2
    """The number of passes that an update makes over its rollout."""
    minibatch_size: PositiveInt = 1024
    """The number of samples in each gradient step."""
    discount: Share = 0.985
    """The discount factor of future rewards, for each decision."""
    gae_lambda: Share = 0.9
    """The λ of generalised advantage estimation."""
    entropy_weight: NonNegativeFloat = 0.002
    """The weight of the entropy bonus in the actor's loss, at the start of each stage."""
    final_entropy_weight_share: Share = 1.0
    """The entropy weight falls linearly to this share of its first value over a stage."""
    overshoot_weight: NonNegativeFloat = 0.1
    """The weight of the penalty on mean actions outside [-1, 1]."""
    max_grad_norm: PositiveFloat = 1.0
    """Gradients are clipped to this global norm."""

    @pydantic.field_validator("memory_size")
    @classmethod
    def _choose_memory_size(cls, size: int, info: pydantic.ValidationInfo) -> int:
        default = NETWORKS[info.data.get("network", "mlp")].default_memory_size
        if size and not default:
            raise ValueError("only a recurrent network has a memory, or can start from one. Set agent.network=gru")
        return size or default

    @pydantic.field_validator("optimizer")
    @classmethod
    def _check_optimizer(cls, name: str) -> str:
        OPTIMIZERS[name]
        return name
