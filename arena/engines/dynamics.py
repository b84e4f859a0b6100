"""Applies a world's randomised factors to the fields of a model, in the same way for every engine."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from arena.scene.scene import Scene
from arena.utils.arrays import Array, library


class Dynamics(NamedTuple):
    """The factors by which one world scales the model's masses, servo gains and friction."""

    mass: Float[Array, "*worlds players"]
    gains: Float[Array, "*worlds players"]
    friction: Float[Array, "*worlds 1"]


class Scaling:
    def __init__(self, scene: Scene) -> None:
        model = scene.model
        count = scene.num_players
        self.size = 2 * count + 1
        """The length of a row of factors, which holds the fields of a `Dynamics` one after another."""
        # Players are the first trees, and props keep their mass.
        trees = model.body_treeid
        masses = np.where((trees >= 0) & (trees < count), trees, -1)
        gains = count + trees[model.jnt_bodyid[model.actuator_trnid[:, 0]]]
        columns = {
            "body_mass": masses,
            "body_subtreemass": masses,
            "body_inertia": masses[:, None],
            "actuator_gainprm": gains[:, None],
            "actuator_biasprm": gains[:, None],
            "geom_friction": np.full((1, 1), 2 * count),
        }
        if model.npair:
            columns["pair_friction"] = columns["geom_friction"]
        self._fields = {name: (getattr(model, name), index) for name, index in columns.items()}

    def fields(self, factors: Float[Array, "*worlds size"]) -> dict[str, Array]:
        """Returns the scaled fields of the model, by name. `factors` may be a NumPy array or a JAX array."""
        xp = library(factors)
        worlds = factors.shape[:-1]
        padded = xp.concatenate([factors, xp.ones((*worlds, 1), factors.dtype)], axis=-1)
        return {name: padded[..., index] * own.astype(factors.dtype) for name, (own, index) in self._fields.items()}
