"""The poses and velocities of a model's bodies, computed from `qpos` and `qvel`, and so the same on every engine."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, Int

from arena.utils import frames

_JOINT = mujoco.mjtJoint
_NO_JOINT = -1
_NO_TURN = np.array([1, 0, 0, 0], np.float32)


class BodyState(NamedTuple):
    """The origin and the axes of a body's frame, and their velocities. All are given in the world frame."""

    position: Float[Array, "*bodies 3"]
    """In metres."""
    orientation: Float[Array, "*bodies 4"]
    """A quaternion, in the order w, x, y, z."""
    velocity: Float[Array, "*bodies 3"]
    """In m/s."""
    angular_velocity: Float[Array, "*bodies 3"]
    """In rad/s."""


class _Link(NamedTuple):
    """One link of the chain from the world to a body: a fixed change of frame, and then at most one joint."""

    offset: np.ndarray = np.zeros(3)
    turn: np.ndarray = _NO_TURN
    kind: int = _NO_JOINT
    anchor: np.ndarray = np.zeros(3)
    axis: np.ndarray = np.zeros(3)
    qpos_start: int = 0
    qvel_start: int = 0


class _Motion(NamedTuple):
    """What a link's joint does, in the link's frame."""

    shift: Array
    velocity: Array
    turn: Array
    spin: Array


def body_states(
    model: mujoco.MjModel, bodies: Int[np.ndarray, "*bodies"], qpos: Float[Array, " nq"], qvel: Float[Array, " nv"]
) -> BodyState:
    """Returns the states of the bodies with those ids. Only they and their ancestors are computed."""
    ends = _ends(model, np.ravel(bodies))
    followed = list(dict.fromkeys(ends))
    chains = [_chain(model, body) for body in followed]
    depth = max(map(len, chains))
    levels = [[chain[level] if level < len(chain) else _Link() for chain in chains] for level in range(depth)]
    links = jax.tree.map(_table, *(link for level in levels for link in level))
    links = jax.tree.map(lambda rows: rows.reshape(depth, len(chains), *rows.shape[1:]), links)
    zeros = jnp.zeros_like(qpos, shape=(len(chains), 3))
    world = BodyState(zeros, jnp.zeros_like(qpos, shape=(len(chains), 4)).at[:, 0].set(1.0), zeros, zeros)
    # A loop compiles much faster than the unrolled chain does.
    _, states = jax.lax.scan(_descend, world, (links, _motions(model, links, qpos, qvel)))
    rows = np.array([len(_chain(model, body)) - 1 for body in np.ravel(bodies)])
    columns = np.array([followed.index(end) for end in ends])
    return BodyState(*(values[rows, columns].reshape(*np.shape(bodies), -1) for values in states))


def shifted(states: BodyState, points: Float[np.ndarray, "*bodies 3"]) -> BodyState:
    """Returns the states of points that are fixed to the bodies. Each point is given in its body's frame."""
    arms = frames.rotate(states.orientation, jnp.asarray(points, jnp.float32))
    velocity = states.velocity + jnp.cross(states.angular_velocity, arms)
    return states._replace(position=states.position + arms, velocity=velocity)


def _ends(model: mujoco.MjModel, bodies: np.ndarray) -> list[int]:
    """For each body, the last of `bodies` in its subtree. The chain to that one passes through it."""
    ends = {body: body for body in bodies.tolist()}
    for end in sorted(ends):
        body = end
        while body := int(model.body_parentid[body]):
            ends[body] = end
    return [ends[body] for body in bodies.tolist()]


def _table(*rows: np.ndarray | int) -> np.ndarray:
    return np.array(rows, np.int32 if isinstance(rows[0], int) else np.float32)


def _chain(model: mujoco.MjModel, body: int) -> list[_Link]:
    if body == 0:
        return []
    links = [
        _Link(
            kind=int(model.jnt_type[joint]),
            anchor=model.jnt_pos[joint],
            axis=model.jnt_axis[joint],
            qpos_start=int(model.jnt_qposadr[joint]),
            qvel_start=int(model.jnt_dofadr[joint]),
        )
        for joint in np.flatnonzero(model.jnt_bodyid == body)
    ]
    first, *others = links or [_Link()]
    if first.kind == _JOINT.mjJNT_FREE:  # Its `qpos` is the body's pose in the world.
        return [first]
    first = first._replace(offset=model.body_pos[body], turn=model.body_quat[body])
    return [*_chain(model, model.body_parentid[body]), first, *others]


def _motions(model: mujoco.MjModel, links: _Link, qpos: Array, qvel: Array) -> _Motion:
    kinds = (_JOINT.mjJNT_FREE, _JOINT.mjJNT_BALL, _JOINT.mjJNT_SLIDE, _JOINT.mjJNT_HINGE)
    is_free, is_ball, is_slide, is_hinge = (np.equal(links.kind, kind.value)[..., None] for kind in kinds)

    def read(values: Array, start: np.ndarray | int, count: int) -> Array:
        """Entries past the end belong to a kind of joint that the link doesn't have, and are never used."""
        return jnp.asarray(values)[np.minimum(np.add.outer(start, np.arange(count)), len(values) - 1)]

    amount = read(qpos - model.qpos0.astype(np.float32), links.qpos_start, 1)
    speed = read(qvel, links.qvel_start, 1)
    half_angle = jnp.where(is_hinge, amount / 2, 0.0)
    hinge_turn = jnp.concatenate([jnp.cos(half_angle), jnp.sin(half_angle) * links.axis], axis=-1)
    before_turn = 3 * is_free[..., 0]  # A free joint's translation comes before its rotation.
    turns_freely = is_free | is_ball
    return _Motion(
        shift=jnp.where(is_free, read(qpos, links.qpos_start, 3), amount * (links.axis * is_slide)),
        velocity=jnp.where(is_free, read(qvel, links.qvel_start, 3), speed * (links.axis * is_slide)),
        turn=frames.direction(jnp.where(turns_freely, read(qpos, links.qpos_start + before_turn, 4), hinge_turn)),
        spin=jnp.where(turns_freely, read(qvel, links.qvel_start + before_turn, 3), speed * (links.axis * is_hinge)),
    )


def _descend(parent: BodyState, level: tuple[_Link, _Motion]) -> tuple[BodyState, BodyState]:
    link, motion = level
    unturned = frames.compose(parent.orientation, jnp.asarray(link.turn))
    orientation = frames.compose(unturned, motion.turn)
    angular_velocity = parent.angular_velocity + frames.rotate(orientation, motion.spin)
    to_anchor = frames.rotate(parent.orientation, link.offset) + frames.rotate(unturned, link.anchor + motion.shift)
    from_anchor = -frames.rotate(orientation, link.anchor)
    velocity = parent.velocity + frames.rotate(unturned, motion.velocity)
    velocity += jnp.cross(parent.angular_velocity, to_anchor) + jnp.cross(angular_velocity, from_anchor)
    state = BodyState(parent.position + to_anchor + from_anchor, orientation, velocity, angular_velocity)
    return state, state
