"""One physics step of a tile of worlds, as MuJoCo's stages in order."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from arena.engines.dynamics import Dynamics
from arena.engines.simd import bits, constraint, lanes, solver
from arena.engines.simd.collision import Collision
from arena.engines.simd.constraint import EDGES, ROWS, to_edges
from arena.engines.simd.contacts import ContactConstraints
from arena.engines.simd.forces import Forces
from arena.engines.simd.inertia import Factor, Inertia
from arena.engines.simd.integrator import Integrator
from arena.engines.simd.joints import JointConstraints
from arena.engines.simd.kinematics import Kinematics, Poses
from arena.engines.simd.lanes import inner, store
from arena.engines.simd.pairs import find_pairs
from arena.engines.simd.sensors import Sensors
from arena.engines.simd.solver import Problem
from arena.engines.simd.tree import Tree

_SIZES = 6  # The solver is compiled for so many numbers of slots, and each takes about half a second.


class Detected(NamedTuple):
    """The constraints that are active in each world."""

    touching: bits.Bits
    contacts: Int[Array, " worlds"]
    slots: Int[Array, " worlds"]
    """Contacts fill the first slots, and the joints' constraints follow."""
    overflow: Bool[Array, " worlds"]


class Slots(NamedTuple):
    """Room for the largest problem. Each tile fills as much as it needs, and passes it on, so it is never cleared."""

    problem: Problem
    candidates: Int[Array, "slots worlds"]
    directions: Float[Array, "slots 3 3 worlds"]
    """The force in the world's frame that each of a contact's rows stands for."""


class Stepped(NamedTuple):
    qpos: Float[Array, "nq worlds"]
    qvel: Float[Array, "nv worlds"]
    sensordata: Float[Array, "sensordata worlds"]


class Pipeline:
    def __init__(self, model: mujoco.MjModel, max_contacts: int, iterations: int) -> None:
        tree, pairs = Tree(model), find_pairs(model)
        self._nv, self._iterations = model.nv, iterations
        self.kinematics = Kinematics(model, tree)
        self.inertia = Inertia(model, tree)
        self.forces = Forces(model, tree)
        self.collision = Collision(model, tree, self.kinematics, pairs)
        self._contacts = ContactConstraints(model, tree, pairs, self.collision.candidates)
        self._joints = JointConstraints(model)
        self._sensors = Sensors(model, self.collision.candidates)
        self._integrator = Integrator(model, tree)
        self._max_contacts = min(max_contacts, len(self.collision.candidates.kind))
        # Limits can also use the slots that contacts leave, so there is room for at least half of them.
        joint_slots = math.ceil((self._joints.friction_count + self._joints.limit_count / 2) / ROWS)
        largest = self._max_contacts + joint_slots
        smallest = min(1 + model.ntree + self._joints.friction_count // ROWS, largest)
        self._sizes = sorted({round(size) for size in np.geomspace(smallest, largest, _SIZES)})

    def detect(self, qpos: Float[Array, "nq worlds"]) -> Detected:
        touching = self.collision.touching(self.collision.place(self.kinematics.poses(qpos)))
        found = bits.count(touching)
        contacts = jnp.minimum(found, self._max_contacts)
        needed = contacts + (self._joints.count(qpos) + ROWS - 1) // ROWS
        slots = jnp.minimum(needed, self._sizes[-1])
        return Detected(touching, contacts, slots, overflow=(found > contacts) | (needed > slots))

    def blank_slots(self, worlds: int, like: Array) -> Slots:
        """Under `shard_map`, they vary across the devices as `like` does."""

        def empty(*shape: int) -> Array:
            return jnp.zeros_like(like, shape=(self._sizes[-1], *shape, worlds))

        return Slots(Problem(empty(self._nv, ROWS), *[empty(EDGES)] * 4), empty().astype(np.int32), empty(ROWS, 3))

    def advance(
        self,
        slots: Slots | None,
        qpos: Float[Array, "nq worlds"],
        qvel: Float[Array, "nv worlds"],
        ctrl: Float[Array, "nu worlds"],
        dynamics: Dynamics | None,
        detected: Detected,
        differentiable: bool = False,
    ) -> tuple[Slots, Stepped]:
        """Steps the tile, with the smallest solver that holds its busiest world. `dynamics` has factors for every tree.

        A `differentiable` step uses the largest solver, since reverse-mode derivatives need loops of a fixed length.
        """
        mass, gains, friction = dynamics or (None, None, [1.0])
        poses = self.kinematics.poses(qpos)
        axes = self.kinematics.motion_axes(poses)
        inertias = self.inertia.spatial(poses, mass)
        factor = self.inertia.factor(inertias, axes)
        applied = self.forces.passive(qpos, qvel) + self.forces.actuation(qpos, qvel, ctrl, gains)
        smooth = store(applied - self.forces.bias(axes, inertias, qvel))
        smooth = self.inertia.whiten(factor, smooth[:, None])[:, 0]

        sizes = np.array(self._sizes, np.int32)
        choice = jnp.sum(detected.slots.max() > sizes[:-1], dtype=np.int32)
        size = self._sizes[-1] if differentiable else jnp.asarray(sizes)[choice]
        slots = self._assemble(slots, qpos, qvel, poses, axes, factor, smooth, friction[0], detected, size)
        solvers = [functools.partial(self._solve, size) for size in self._sizes]
        solve = solvers[-1] if differentiable else functools.partial(lax.switch, choice, solvers)
        constrained, sensordata = solve(slots, detected.contacts)
        qacc = self.inertia.accelerate(factor, store(smooth + constrained))
        return slots, Stepped(*self._integrator.advance(qpos, qvel, qacc), sensordata)

    def _assemble(
        self,
        slots: Slots | None,
        qpos: Array,
        qvel: Array,
        poses: Poses,
        axes: Array,
        factor: Factor,
        smooth: Array,
        friction: Array | float,
        detected: Detected,
        size: Array | int,
    ) -> Slots:
        """Fills the first `size` slots, in a loop whose body is compiled once, however many sizes the solver has.

        Without `slots` to fill, it makes all of them at once, which takes more arithmetic but far fewer kernels.
        """
        placed, axes = self.collision.place(poses), self.kinematics.about_world_origin(poses, axes)
        has_joints = self._joints.friction_count or self._joints.limit_count
        active = self._joints.active(qpos) if has_joints else None

        def make(index: Array, cell: Array) -> Slots:
            candidate = lanes.look_up(self.collision.cell_candidates, cell)
            slot, directions = self._contacts.slot(candidate, self.collision.contact(placed, candidate), axes, friction)
            if active is None:
                joints = jax.tree.map(jnp.zeros_like, slot)
            else:
                joints = self._joints.slot(active, index - detected.contacts)
            slot = jax.tree.map(store, constraint.select(index < detected.contacts, slot, joints))
            whitened = self.inertia.whiten(factor, slot.jacobian)
            velocity = to_edges(store(inner(slot.jacobian, qvel[:, None])))
            unconstrained = to_edges(store(inner(whitened, smooth[:, None])))
            bias = unconstrained + slot.damping * velocity - slot.spring
            return Slots(Problem(whitened, bias, slot.regulariser, slot.lower, slot.upper), candidate, directions)

        def fill(index: Array, carry: tuple[Slots, bits.Bits]) -> tuple[Slots, bits.Bits]:
            slots, touching = carry
            cell, touching = bits.pop(touching)
            own = make(index, cell)
            slots = jax.tree.map(lambda every, one: lax.dynamic_update_index_in_dim(every, one, index, 0), slots, own)
            return slots, touching

        if slots is None:
            return jax.vmap(make)(jnp.arange(self._sizes[-1]), bits.smallest(detected.touching, self._sizes[-1]))
        return lax.fori_loop(0, size, fill, (slots, detected.touching))[0]

    def _solve(self, size: int, slots: Slots, contacts: Int[Array, " worlds"]) -> tuple[Array, Array]:
        """The whitened constraint force and the sensors' readings, from the first `size` slots."""
        problem, candidates, directions = jax.tree.map(lambda part: part[:size], slots)
        forces = solver.solve(problem, self._iterations)
        touching = contacts > np.arange(size, dtype=np.int32)[:, None]
        contact_forces = inner(directions, forces[:, :, None], axis=1)
        return solver.whitened_force(problem, forces), self._sensors.read(candidates, touching, contact_forces)
