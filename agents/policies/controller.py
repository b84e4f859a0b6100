"""A frozen policy that another one steers, by setting its features `command.*`."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from agents.policies.policy import Policy
from arena.mdp.commands import LATENT, PREFIX, Table, latents
from arena.mdp.protocol import Mirror, Observation, Spaces
from arena.utils import frames
from arena.utils.errors import DohyoError

Command = Float[Array, "*batch commands"]
_NEARBY = "nearby."  # features that are zero in a task without the thing


class Controller(struct.PyTreeNode):
    policy: Policy
    table: Table = struct.field(pytree_node=False)
    repeat: int = struct.field(pytree_node=False)
    """The control steps for which a command is held."""

    @classmethod
    def of(cls, policy: Policy, table: Table | None, repeat: int) -> "Controller":
        """Without a table, the policy above sets each command in [-1, 1]. Latents need no table, and take none."""
        commands = tuple(name for name in policy.features if name.startswith(PREFIX))
        if not commands:
            raise DohyoError(f"it takes no commands: none of its features is {PREFIX}NAME.")
        if all(name.startswith(LATENT) for name in commands):
            table = latents(len(commands))
            table = table if policy.symmetric else table.model_copy(update={"signs": ()})
        if table is not None and set(table.columns) != set(commands):
            odd = ", ".join(sorted(set(table.columns) ^ set(commands)))
            raise DohyoError(f"its commands and the table's differ in {odd}. Set control.table to the one it learned.")
        if policy.entities or policy.roles:
            raise DohyoError("a controller can have neither attention nor roles.")
        return cls(policy, table or Table(columns=commands), repeat)

    def spaces(self, below: Spaces) -> Spaces:
        """Those of the policy above, in a task with the spaces `below`."""
        absent = tuple(name for name in self.policy.features if name.startswith(_NEARBY))
        self.policy.check_fits(dataclasses.replace(below, features=below.features + self.table.columns + absent))
        actions = tuple(name for name, _ in self.table.rows) or self.table.columns
        style = below.style and dataclasses.replace(below.style, example=None)  # whose actions aren't commands
        return dataclasses.replace(
            below, style=style, actions=actions, discrete=bool(self.table.rows), action_mirror=self._mirror()
        )

    def command(self, choice: Array) -> Command:
        """What an action of the policy above stands for."""
        if self.table.rows:
            return jnp.asarray(self.table.values)[choice]
        clipped = jnp.clip(choice, -1.0, 1.0)
        return frames.direction(clipped) if self.table.unit else clipped

    def act(self, obs: Observation, spaces: Spaces, command: Command) -> Array:
        known = jnp.concatenate([obs["state"], command, jnp.zeros_like(command[..., :1])], axis=-1)
        return self.policy.best(known[..., np.array(self.sources(spaces.features))])

    def sources(self, features: tuple[str, ...]) -> list[int]:
        """Where each of its own is, in a row of those features, then the command, and then a zero."""
        known = features + self.table.columns
        places = {name: index for index, name in enumerate(known)}  # a command wins over a task's own of that name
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
