"""Each stage of a step against C MuJoCo, on the shipped scenes and on random ones."""

import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from arena.engines.base import lenient_and_precise
from arena.engines.simd import bits
from arena.engines.simd.pipeline import Pipeline
from arena.engines.simd.support import find_unsupported
from arena.engines.simd.tree import Tree
from tests.arena.engines.simd.models import WORLDS, field, model_named, simulated

MOST_CONTACTS = 48
SCENES = [0, 1, 2, "walk", "sumo", "soccer", "errand", "strike"]
pytestmark = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.xdist_group(f"simd {name}")) for name in SCENES]
)


@functools.cache
def pipeline_of(name):
    assert find_unsupported(model_named(name)) is None
    return Pipeline(model_named(name), MOST_CONTACTS, iterations=1000)


@functools.cache
def stages(name):
    """What each stage gives, from one compilation."""
    pipeline = pipeline_of(name)

    def run(qpos, qvel, ctrl):
        poses = pipeline.kinematics.poses(qpos)
        axes = pipeline.kinematics.motion_axes(poses)
        inertias = pipeline.inertia.spatial(poses)
        identity = jnp.broadcast_to(jnp.eye(len(qvel))[..., None], (len(qvel), *qvel.shape))
        detected = pipeline.detect(qpos)

        def next_contact(touching, _):
            cell, touching = bits.pop(touching)
            candidate = jnp.asarray(pipeline.collision.cell_candidates)[cell]
            return touching, (candidate, pipeline.collision.contact(pipeline.collision.place(poses), candidate))

        slots = pipeline.blank_slots(WORLDS, like=qpos)
        return {
            "poses": poses,
            "axes": pipeline.kinematics.about_world_origin(poses, axes),
            "factor": pipeline.inertia.whiten(pipeline.inertia.factor(inertias, axes), identity),
            "qfrc_bias": pipeline.forces.bias(axes, inertias, qvel),
            "qfrc_passive": pipeline.forces.passive(qpos, qvel),
            "qfrc_actuator": pipeline.forces.actuation(qpos, qvel, ctrl),
            "detected": detected,
            "contacts": jax.lax.scan(next_contact, detected.touching, length=MOST_CONTACTS)[1],
            # With the largest solver alone, which is quicker to compile. The engine's tests use the others.
            "stepped": pipeline.advance(slots, qpos, qvel, ctrl, None, detected, differentiable=True)[1],
        }

    with lenient_and_precise():
        return jax.device_get(jax.jit(run)(*(field(name, each) for each in ("qpos", "qvel", "ctrl"))))


def test_kinematics_places_every_body(name):
    tree, poses = Tree(model_named(name)), stages(name)["poses"]
    frames = np.einsum("bijw,bjk->bikw", poses.frames[tree.body_link], tree.body_frame)
    origins = poses.origins[pipeline_of(name).kinematics.link_origin[tree.body_link]]
    np.testing.assert_allclose(frames[:, :, 3] + origins, field(name, "xpos"), atol=5e-6)
    np.testing.assert_allclose(frames[:, :, :3].reshape(-1, 9, WORLDS), field(name, "xmat"), atol=5e-6)


def test_motion_axes_are_mujocos(name):
    model = model_named(name)
    angular, linear = np.split(field(name, "cdof"), 2, axis=1)
    centres = field(name, "subtree_com")[model.body_rootid[model.dof_bodyid]]
    expected = np.concatenate([angular, linear + np.cross(centres, angular, axis=1)], axis=1)
    np.testing.assert_allclose(stages(name)["axes"], expected, atol=1e-5)


def test_the_factor_inverts_the_mass_matrix(name):
    model = model_named(name)
    for data, factor in zip(simulated(name), np.moveaxis(stages(name)["factor"], -1, 0), strict=True):
        inverse = np.zeros((model.nv, model.nv))
        mujoco.mj_solveM(model, data, inverse, np.eye(model.nv))
        scale = np.sqrt(np.outer(*[np.diag(inverse)] * 2))
        np.testing.assert_allclose(factor.T @ factor / scale, inverse / scale, atol=2e-4)


@pytest.mark.parametrize("force", ["qfrc_bias", "qfrc_passive", "qfrc_actuator"])
def test_smooth_forces_are_mujocos(name, force):
    expected = field(name, force)
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(stages(name)[force], expected, rtol=1e-4, atol=1e-3)


def test_contacts_are_mujocos(name):
    detected, (candidates, contacts) = stages(name)["detected"], stages(name)["contacts"]
    assert detected.contacts.tolist() == [data.ncon for data in simulated(name)]
    assert detected.contacts.sum() > WORLDS
    for world, data in enumerate(simulated(name)):
        for theirs in data.contact:
            slot = np.linalg.norm(contacts.point[: data.ncon, :, world] - theirs.pos, axis=1).argmin()
            geoms = pipeline_of(name).collision.candidates.geoms[candidates[slot, world]]
            assert set(geoms) == set(theirs.geom)
            assert contacts.distance[slot, world] == pytest.approx(theirs.dist, abs=1e-5)
            np.testing.assert_allclose(contacts.point[slot, :, world], theirs.pos, atol=2e-4)
            # A friction pyramid is the same whichever way its axes point.
            alignment = np.sum(contacts.frame[slot, :, :, world] * theirs.frame.reshape(3, 3), axis=1)
            assert alignment[0] == pytest.approx(1 if geoms[0] == theirs.geom[0] else -1, abs=1e-4)
            np.testing.assert_allclose(np.abs(alignment), 1, atol=1e-4)


def test_the_solver_converges_to_mujocos_forces(name):
    assert not stages(name)["detected"].overflow.any()
    stepped, model = stages(name)["stepped"], model_named(name)
    acceleration, expected = (stepped.qvel - field(name, "qvel")) / model.opt.timestep, field(name, "qacc")
    assert np.abs(expected - field(name, "qacc_smooth")).max() > 10
    scale = 10 + np.abs(expected).max(axis=0, keepdims=True)
    np.testing.assert_allclose(acceleration / scale, expected / scale, atol=5e-3)
    np.testing.assert_allclose(stepped.sensordata, field(name, "sensordata"), rtol=0.01, atol=0.5)


def test_a_step_ends_where_mujocos_does(name):
    model = model_named(name)
    for data, qpos, qvel in zip(simulated(name), *(part.T for part in stages(name)["stepped"][:2]), strict=True):
        expected = data.qpos.copy()
        mujoco.mj_integratePos(model, expected, qvel.astype(float), model.opt.timestep)
        np.testing.assert_allclose(qpos, expected, atol=1e-6)
