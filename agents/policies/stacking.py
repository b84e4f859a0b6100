"""Hierarchical control, in which a high-level policy gives commands to a frozen controller."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from agents.networks.network import Memory
from agents.policies.controller import Command, Controller
from agents.policies.policy import Player, Remembering
from arena.mdp.protocol import Observation, Spaces, State, Task, Wrapper
from arena.utils import trees

Held = Float[Array, "*batch held"]
"""What a player carries from step to step: the command that it is holding, if any, and then its memory, if any."""


class Stacked(Wrapper[Task]):
    """Wraps a task so that its actions are commands to a controller.

    One step lasts for the controller's `repeat` control steps, or until the episode ends.
    """

    def __init__(self, task: Task, controller: Controller) -> None:
        super().__init__(task)
        self.controller = controller
        self.spaces = controller.spaces(task.spaces)

    def step(self, state: State, action: Array) -> State:
        command = self.controller.command(action)

        def play(state: State, _: None) -> tuple[State, tuple[Array, State]]:
            stepped = self.task.step(state, self.controller.act(state.obs, self.task.spaces, command))
            return trees.select(state.done, state, stepped), (~state.done, stepped.replace(world=None, obs={}))

        no = jnp.zeros((), bool)
        start = state.replace(terminated=no, truncated=no)
        last, (played, steps) = jax.lax.scan(play, start, length=self.controller.repeat)

        def total(values: Array) -> Array:
            return jnp.sum(trees.select(played & ~last.broken, values, jnp.zeros_like(values)), axis=0)

        reward, terms = jax.tree.map(total, (steps.reward, steps.reward_terms))
        metrics = {name: jnp.mean(values, where=played) for name, values in steps.metrics.items()}
        return last.replace(reward=reward, reward_terms=terms, metrics=metrics)


class Stack(struct.PyTreeNode):
    """A high-level policy together with its controller. It gives the task's own actions, so it can meet any player."""

    top: Player
    controller: Controller

    def decide(self, obs: Observation, spaces: Spaces, key: Array) -> Command:
        return self.controller.command(self.top.act(obs, self.controller.spaces(spaces), key))

    def act(self, obs: Observation, spaces: Spaces, key: Array) -> Array:
        """Acts on a new command. Use `act_in_turn` to hold each command for as long as it was held in training."""
        return self.controller.act(obs, spaces, self.decide(obs, spaces, key))


def stack(top: Player, controller: Controller | None) -> Player:
    return top if controller is None else Stack(top, controller)


def nothing_held(player: Player | None, *batch: int) -> Held:
    """What a player holds at the start of an episode. It is empty for a feed-forward player without a controller."""
    return jnp.zeros((*batch, _command_size(player) + _memory_size(player)), jnp.float32)


def memory_in(player: Player, held: Held, steps: Int[Array, ""]) -> Memory:
    """The player's memory, `steps` into an episode. Whatever an earlier episode left in `held` is ignored."""
    return jnp.where(steps == 0, 0.0, held[..., _command_size(player) :])


def act_in_turn(
    player: Player, obs: Observation, spaces: Spaces, key: Array, steps: Int[Array, ""], held: Held
) -> tuple[Array, Held]:
    """Returns a player's actions in one world, `steps` into its episode, and what it then holds."""
    if not isinstance(player, Stack):
        return _step(player, obs, spaces, key, memory_in(player, held, steps))
    controller = player.controller
    choice, memory = _step(player.top, obs, controller.spaces(spaces), key, memory_in(player, held, steps))
    decided = jnp.concatenate([controller.command(choice), memory], axis=-1)
    held = jnp.where(steps % controller.repeat == 0, decided, held)
    return controller.act(obs, spaces, held[..., : _command_size(player)]), held


def _step(player: Player, obs: Observation, spaces: Spaces, key: Array, memory: Memory) -> tuple[Array, Memory]:
    if isinstance(player, Remembering) and player.memory_size:
        return player.step(obs, spaces, key, memory)
    return player.act(obs, spaces, key), memory


def _command_size(player: Player | None) -> int:
    return len(player.controller.table.columns) if isinstance(player, Stack) else 0


def _memory_size(player: Player | None) -> int:
    top = player.top if isinstance(player, Stack) else player
    return top.memory_size if isinstance(top, Remembering) else 0
