"""Hierarchical control, in which a high-level policy gives commands to a frozen controller."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int

from agents.policies.controller import Command, Controller
from agents.policies.policy import Player
from arena.mdp.protocol import Observation, Spaces, State, Task, Wrapper
from arena.utils import trees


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


def nothing_held(player: Player | None, *batch: int) -> Command:
    """The held commands at the start of an episode. They have no columns for a player without a controller."""
    return jnp.zeros((*batch, len(player.controller.table.columns) if isinstance(player, Stack) else 0), jnp.float32)


def act_in_turn(
    player: Player, obs: Observation, spaces: Spaces, key: Array, steps: Int[Array, ""], held: Command
) -> tuple[Array, Command]:
    """Returns a player's actions in one world, `steps` into its episode, and the command that it then holds."""
    if not isinstance(player, Stack):
        return player.act(obs, spaces, key), held
    held = jnp.where(steps % player.controller.repeat == 0, player.decide(obs, spaces, key), held)
    return player.controller.act(obs, spaces, held), held
