"""MJX on MuJoCo Warp: the engine for NVIDIA GPUs."""

from typing import Any

import jax
import warp
from jaxtyping import Array, Bool, Float
from mujoco.mjx.third_party.mujoco_warp import OverflowType

from arena.engines import sensors
from arena.engines.base import UnsupportedError
from arena.engines.mjx import MjxBackend, make_data, maker, put_model
from arena.scene.scene import PhysicsSettings, Scene
from arena.utils.errors import DohyoError

_ROWS_PER_CONTACT = 4  # a friction pyramid's edges
_MOST_DENSE_DOFS = 60


class WarpEngine(MjxBackend):
    _reuses_data = True  # It holds the contact buffers of all worlds, which can take hundreds of megabytes.

    def __init__(self, scene: Scene, max_worlds: int) -> None:
        sensors.check_for_warp(scene.model)
        super().__init__(scene, max_worlds)
        self._dropped = int(OverflowType.ALL & ~(OverflowType.ITERATIONS | OverflowType.LS_ITERATIONS))
        # The buffer is shared by all worlds, and holds the broad phase's candidates as well.
        slots = 4 * scene.contact_slots(scene.physics.max_contacts or PhysicsSettings().max_contacts)
        model = scene.model
        others = model.jnt_limited.sum() + (model.dof_frictionloss > 0).sum() + 2 * model.ntendon + 6 * model.neq
        rows = slots // 2 * _ROWS_PER_CONTACT + int(others)
        if scene.physics.jacobian == "dense" and model.nv > _MOST_DENSE_DOFS:
            raise UnsupportedError(
                f"The engine warp can't run a dense Jacobian with {model.nv} degrees of freedom, which is more than"
                f" {_MOST_DENSE_DOFS}. Change task.physics.jacobian, or use another engine."
            )
        graph_mode = _graph_mode(scene.physics.graph_mode)
        self.model = put_model(model, "warp", graph_mode=graph_mode).tree_replace(
            {
                "opt._impl.warn_overflow": 0,
                # The contact sensor's bit in these masks is past the int32 that MJX passes them as.
                # They only matter to sleeping and to delayed sensors, which scenes don't have.
                "_impl.sensor_plain_types": 0,
                "_impl.sensor_maybe_plain_types": 0,
            }
        )
        self._blank = maker(make_data(model, "warp", naconmax=slots * max_worlds, njmax=rows))

    def _read_contacts(self, data: Any) -> tuple[Float[Array, " sensors"], Bool[Array, ""]]:
        return data.sensordata, (data._impl.overflow & self._dropped).any()


def _graph_mode(name: str) -> Any:
    """Warp's mode of that name, or None to leave the choice to MJX."""
    if name == "auto":
        return None
    if name != "none" and jax.default_backend() == "cpu":
        raise DohyoError(
            f"task.physics.graph_mode={name} captures CUDA graphs, which a CPU lacks. Set it to auto, or use another"
            " engine."
        )
    return warp.JaxCallableGraphMode[name.upper()]
