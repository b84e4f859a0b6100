"""A controller: a frozen policy that a higher-level policy steers by setting its `command.*` features."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from agents.policies.policy import Policy
from arena.mdp.commands import LATENT, PREFIX, SKILL, Table, latents, skills
from arena.mdp.protocol import Mirror, Observation, Spaces
from arena.observations.selection import Entry
from arena.utils import frames
from arena.utils.errors import DohyoError

Command = Float[Array, "*batch commands"]
_NEARBY = "nearby."  # Features with this prefix are zero in a task that lacks the thing that they describe.


class Controller(struct.PyTreeNode):
    """A frozen low-level policy, and the table of the commands that a high-level policy can give it."""

    policy: Policy
    table: Table = struct.field(pytree_node=False)
    repeat: int = struct.field(pytree_node=False)
    """The number of control steps for which a command is held."""

    @classmethod
    def of(cls, policy: Policy, table: Table | None, repeat: int) -> "Controller":
        """Makes a controller of `policy`.

        Without a table, the high-level policy sets each command in [-1, 1]. If the commands are latents or skills, any
        table is ignored.
        """
        commands = tuple(name for name in policy.features if name.startswith(PREFIX))
        if not commands:
            raise DohyoError(f"it takes no commands: none of its features is {PREFIX}NAME.")
        if all(name.startswith(LATENT) for name in commands):
            table = latents(len(commands))
            table = table if policy.symmetric else table.model_copy(update={"signs": ()})
        elif names := [name.removeprefix(SKILL) for name in commands if name.startswith(SKILL)]:
            table = skills(names)
        if table is not None and set(table.columns) != set(commands):
            odd = ", ".join(sorted(set(table.columns) ^ set(commands)))
            raise DohyoError(f"its commands and the table's differ in {odd}. Set control.table to the one it learned.")
        if policy.entities or policy.roles:
            raise DohyoError("a controller can have neither attention nor roles.")
        if policy.memory_size:
            raise DohyoError("a controller can't be recurrent. Train it with agent.network=mlp.")
        return cls(policy, table or Table(columns=commands), repeat)

    def spaces(self, below: Spaces) -> Spaces:
        """The spaces of the high-level policy, in a task whose own spaces are `below`."""
        absent = tuple(name for name in self.policy.features if Entry.parse(name).source.startswith(_NEARBY))
        self.policy.check_fits(dataclasses.replace(below, features=below.features + self.table.columns + absent))
        actions = tuple(name for name, _ in self.table.rows) or self.table.columns
        # The examples' actions are not commands.
        style = below.style and dataclasses.replace(below.style, example=None)
        return dataclasses.replace(
            below, style=style, actions=actions, discrete=bool(self.table.rows), action_mirror=self._mirror()
        )

    def command(self, choice: Array) -> Command:
        """The command that an action of the high-level policy stands for."""
        if self.table.rows:
            return jnp.asarray(self.table.values)[choice]
        clipped = jnp.clip(choice, -1.0, 1.0)
        return frames.direction(clipped) if self.table.unit else clipped

    def act(self, obs: Observation, spaces: Spaces, command: Command) -> Array:
        known = jnp.concatenate([spaces.read(obs), command, jnp.zeros_like(command[..., :1])], axis=-1)
        return self.policy.best(known[..., np.array(self.sources(spaces.shown))])

    def sources(self, features: tuple[str, ...]) -> list[int]:
        """The index of each of the controller's features in a row that holds `features`, the command and a zero."""
        known = features + self.table.columns
        # A command overrides a feature of the task that has the same name.
        places = {name: index for index, name in enumerate(known)}
        return [places.get(name, len(known)) for name in self.policy.features]

    def is_same(self, other: "Controller") -> bool:
        ours, shape = jax.tree.flatten(self)
        theirs, other_shape = jax.tree.flatten(other)
        return bool(shape == other_shape) and all(map(np.array_equal, ours, theirs))  # type: ignore[operator]

    def _mirror(self) -> Mirror | None:
        signs = self.table.signs
        rows = [row for _, row in self.table.rows]
        if not signs:
            return None
        if not rows:
            return Mirror(tuple(range(len(signs))), signs)
        images = [tuple(sign * value for sign, value in zip(signs, row, strict=True)) for row in rows]
        return Mirror(tuple(map(rows.index, images)), (1.0,) * len(rows)) if set(images) == set(rows) else None
