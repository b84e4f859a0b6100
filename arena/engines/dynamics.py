"""How a model's fields follow from one world's factors, for every engine alike."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from arena.scene.scene import Scene
from arena.utils.arrays import Array, library


class Dynamics(NamedTuple):
    """Factors on the model's own."""

    mass: Float[Array, "*worlds players"]
    gains: Float[Array, "*worlds players"]
    friction: Float[Array, "*worlds 1"]


class Scaling:
    def __init__(self, scene: Scene) -> None:
        model, count = scene.model, scene.num_players
        self.size = 2 * count + 1
        """Of a row of factors, which is a `Dynamics` end to end."""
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
        """From NumPy's arrays or JAX's."""
        xp, worlds = library(factors), factors.shape[:-1]
        padded = xp.concatenate([factors, xp.ones((*worlds, 1), factors.dtype)], axis=-1)
        return {name: padded[..., index] * own.astype(factors.dtype) for name, (own, index) in self._fields.items()}
