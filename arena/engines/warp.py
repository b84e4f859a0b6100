"""MJX on MuJoCo Warp: the engine for NVIDIA GPUs."""

from typing import Any

from jaxtyping import Array, Bool, Float

from arena.engines import sensors
from arena.engines._mjx import mjx
from arena.engines.mjx import MjxBackend, maker, put_model
from arena.scene.scene import PhysicsSettings, Scene
from arena.utils.errors import needing_extra

_ROWS_PER_CONTACT = 4  # a friction pyramid's edges


class WarpEngine(MjxBackend):
    def __init__(self, scene: Scene, max_worlds: int) -> None:
        with needing_extra("warp"):
            import warp
        from mujoco.mjx.third_party.mujoco_warp import OverflowType

        warp.config.log_level = warp.LOG_WARNING
        sensors.check_for_warp(scene.model)
        super().__init__(scene, max_worlds)
        self._dropped = int(OverflowType.ALL & ~(OverflowType.ITERATIONS | OverflowType.LS_ITERATIONS))
        # The buffer is shared by all worlds, and holds the broad phase's candidates as well.
        slots = 4 * scene.contact_slots(scene.physics.max_contacts or PhysicsSettings().max_contacts)
        model = scene.model
        others = model.jnt_limited.sum() + (model.dof_frictionloss > 0).sum() + 2 * model.ntendon + 6 * model.neq
        rows = slots // 2 * _ROWS_PER_CONTACT + int(others)
        self.model = put_model(model, "warp").tree_replace(
            {
                "opt._impl.warn_overflow": 0,
                # The contact sensor's bit in these masks is past the int32 that MJX passes them as.
                # They only matter to sleeping and to delayed sensors, which scenes don't have.
                "_impl.sensor_plain_types": 0,
                "_impl.sensor_maybe_plain_types": 0,
            }
        )
        self._blank = maker(mjx.make_data(model, impl="warp", naconmax=slots * max_worlds, njmax=rows))

    def _read_contacts(self, data: Any) -> tuple[Float[Array, " sensors"], Bool[Array, ""]]:
        return data.sensordata, (data._impl.overflow & self._dropped).any()
