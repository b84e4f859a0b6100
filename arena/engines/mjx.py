"""MJX in plain JAX: the reference engine, which runs on every kind of device."""

import functools
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Bool, Float

from arena.engines import polytopes, sensors
from arena.engines._mjx import mjx
from arena.engines.base import Physics, UnsupportedError, diverged, lenient_and_precise
from arena.engines.dynamics import Dynamics, Scaling
from arena.scene.scene import Scene


class MjxBackend:
    """The stepping that MJX's implementations share. Each control step starts from a blank `Data`."""

    model: Any
    _blank: Callable[[], Any]
    _reuses_data = False
    """Whether a control step's substeps pass one `Data` on. If not, XLA can drop the fields that nothing reads."""

    def __init__(self, scene: Scene, max_worlds: int) -> None:
        self._substeps = scene.physics.substeps
        self._scaling = Scaling(scene)

    def step(self, physics: Physics, ctrl: Float[Array, " nu"], dynamics: Dynamics | None = None) -> Physics:
        model = self.model
        if dynamics is not None:
            model = model.tree_replace(self._scaling.fields(jnp.concatenate(dynamics)))

        def substep(carry: tuple[Physics, Any], _: None) -> tuple[tuple[Physics, Any], None]:
            physics, used = carry
            data = self._blank() if used is None else used
            data = mjx.step(model, data.replace(qpos=physics.qpos, qvel=physics.qvel, ctrl=ctrl))
            contacts, overflow = self._read_contacts(data)
            physics = Physics(
                data.qpos,
                data.qvel,
                contacts=physics.contacts + contacts,
                overflow=physics.overflow | overflow,
                broken=physics.broken | diverged(data.qpos, data.qvel),
            )
            return (physics, data if self._reuses_data else None), None

        start = physics.replace(
            contacts=jnp.zeros_like(physics.contacts),
            overflow=jnp.zeros((), bool),
            broken=diverged(physics.qpos, physics.qvel, ctrl),
        )
        with lenient_and_precise():
            carry = start, self._blank() if self._reuses_data else None
            (end, _), _ = jax.lax.scan(substep, carry, length=self._substeps)
        return end

    def _read_contacts(self, data: Any) -> tuple[Float[Array, " sensors"], Bool[Array, ""]]:
        """Returns each sensor's reading, and whether contacts may have been dropped."""
        raise NotImplementedError


def maker(data: Any) -> Callable[[], Any]:
    """Returns a function that rebuilds `data`, so that its large, uniform buffers aren't compiled in as constants."""

    def shrink(leaf: Any) -> Callable[[], Any]:
        if not isinstance(leaf, jax.Array) or not leaf.size or (np.asarray(leaf) != np.ravel(leaf)[0]).any():
            return lambda: leaf
        return functools.partial(jnp.full, leaf.shape, np.ravel(leaf)[0], leaf.dtype)

    leaves, structure = jax.tree.flatten(data)
    makers = [shrink(leaf) for leaf in leaves]
    return lambda: jax.tree.unflatten(structure, [make() for make in makers])


def make_data(model: mujoco.MjModel, impl: str, **sizes: int) -> Any:
    """Calls `mjx.make_data`. By itself, MJX would take the first host's device on every host."""
    return mjx.make_data(model, jax.local_devices()[0], impl, **sizes)


def put_model(model: mujoco.MjModel, impl: str, **options: Any) -> Any:
    """Calls `mjx.put_model`. MJX's errors name only a kind of element, so this names an element of that kind too."""
    try:
        return mjx.put_model(model, jax.local_devices()[0], impl, **options)
    except NotImplementedError as error:
        solid = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
        kinds = {
            mujoco.mjtGeom(model.geom_type[i]).name: f"a geom of the body {model.body(model.geom_bodyid[i]).name!r}"
            for i in solid[::-1]
        }
        kinds |= {
            mujoco.mjtSensor(kind).name: f"the sensor {model.sensor(i).name or i!r}"
            for i, kind in enumerate(model.sensor_type)
        }
        kinds |= {
            mujoco.mjtEq(kind).name: f"the equality {model.eq(i).name or i!r}" for i, kind in enumerate(model.eq_type)
        }
        culprits = [element for kind, element in kinds.items() if kind in str(error)]
        if not culprits and re.search("tendon|wrap|capstan", str(error), re.IGNORECASE):
            culprits = [f"the tendon {model.tendon(index).name or index!r}" for index in range(model.ntendon)]
        engine = "mjx" if impl == "jax" else impl
        what = " with ".join(culprits) or "this scene"
        raise UnsupportedError(
            f"The engine {engine} can't run {what}: {error} Change that, or use the engine native."
        ) from None


class MjxEngine(MjxBackend):
    def __init__(self, scene: Scene, max_worlds: int) -> None:
        super().__init__(scene, max_worlds)
        sensors.check_for_mjx(scene.model)
        # MJX can't match contacts by body, so this engine reads the contact sensors itself. MJX reads the others.
        spec = scene.spec.copy()
        for sensor in spec.sensors:
            if sensor.type == mujoco.mjtSensor.mjSENS_CONTACT:
                spec.delete(sensor)
        cap = scene.contact_slots(scene.physics.max_contacts) if scene.physics.max_contacts else None
        if cap is not None:
            spec.add_numeric(name="max_contact_points", data=[cap], size=1)
        # Unlike the C engine, MJX pays for every line-search iteration, needed or not. Three match it to 0.1 mm.
        spec.option.ls_iterations = 3
        model = polytopes.compile_for_mjx(spec)
        self.model = put_model(model, "jax")
        blank = make_data(model, "jax")
        self._blank = maker(blank)
        # MJX caps the contacts of each `condim` separately. These are the slots of each group that its cap can cut.
        condims = np.asarray(blank._impl.contact.dim)
        groups = [np.flatnonzero(condims == condim) for condim in np.unique(condims)]
        self._capped = [slots for slots in groups if len(slots) == cap]
        whole = scene.model
        is_contact = whole.sensor_type == mujoco.mjtSensor.mjSENS_CONTACT
        self._one = sensors.matching_geoms(whole, whole.sensor_objtype[is_contact], whole.sensor_objid[is_contact])
        self._other = sensors.matching_geoms(whole, whole.sensor_reftype[is_contact], whole.sensor_refid[is_contact])
        # Each sensor gets a row of a count and three force components. These are the entries that the sensors report.
        sizes = whole.sensor_dim[is_contact]
        self._entries = np.array(
            [4 * row + (size > 1) + axis for row, size in enumerate(sizes) for axis in range(size)]
        )
        # This order turns the contact sensors' entries, followed by the others', into the scene's `sensordata`.
        self._order = np.argsort(np.argsort(~is_contact.repeat(whole.sensor_dim), kind="stable"))

    def _read_contacts(self, data: Any) -> tuple[Float[Array, " sensors"], Bool[Array, ""]]:
        contact = data._impl.contact
        active = contact.dist < contact.includemargin
        one = jnp.asarray(self._one)[contact.geom]
        other = jnp.asarray(self._other)[contact.geom]
        forward = one[:, 0] & other[:, 1] & active[:, None]
        backward = one[:, 1] & other[:, 0] & active[:, None]
        readings = jnp.sum(forward | backward, axis=0, dtype=jnp.float32)
        if len(self._entries) > len(readings):
            forces = (forward.astype(jnp.float32) - (backward & ~forward)).T @ _contact_forces(data)
            readings = jnp.column_stack([readings, forces]).reshape(-1)[self._entries]
        if data.sensordata.size:
            readings = jnp.concatenate([readings, data.sensordata])[self._order]
        # MJX drops contacts past its cap in silence. The only sign is that every slot of a group is in use.
        return readings, jnp.array([active[slots].all() for slots in self._capped], bool).any()


def _contact_forces(data: Any) -> Float[Array, "contacts 3"]:
    """Returns each contact's force in the world frame, from the forces along the edges of its friction pyramid."""
    contact = data._impl.contact
    edges = data._impl.efc_force[contact.efc_address[:, None] + np.arange(4)]
    sideways = (edges[:, ::2] - edges[:, 1::2]) * contact.friction[:, :2] * (contact.dim[:, None] > 1)
    pressing = jnp.where(contact.dim > 1, edges.sum(axis=1), edges[:, 0])
    return jnp.einsum("ca,caw->cw", jnp.column_stack([pressing, sideways]), contact.frame)
