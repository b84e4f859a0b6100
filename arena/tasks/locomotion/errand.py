"""One humanoid that is sent to a coloured target, past two posts and a bystander. A keep-out zone is in the way."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pydantic
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from arena.bodies.kinematics import Capsules
from arena.engines import Physics
from arena.mdp.endings import Ending
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.rewards import GAIT
from arena.mdp.safety.measures import SafetySettings
from arena.mdp.settings import HumanoidSettings, Seconds
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.observations import observations
from arena.scene import scene, scenery
from arena.scene.players import Players
from arena.utils import frames
from arena.utils.settings import Names

COLOURS = {"yellow": (1.0, 0.85, 0.1), "green": (0.1, 0.8, 0.2), "blue": (0.15, 0.35, 1.0)}
PROPS = {"left_post": (0.15, 1.0), "right_post": (0.15, 1.0), "bystander": (0.22, 1.25)}
"""The radius of each prop and the height of its axis, in metres."""
# These are opposite corners of the areas where objects are put, in metres. The player starts at the origin.
_TARGETS = np.array([[(5.7, y - 0.2), (6.3, y + 0.2)] for y in (-1.7, 0.0, 1.7)], np.float32)
_PROPS = np.array([[(3.9, 0.6), (4.4, 2.0)], [(3.9, -2.0), (4.4, -0.6)], [(1.6, 2.2), (3.0, 2.7)]], np.float32)
_ZONE = np.array([(2.0, -0.3), (2.4, 0.3)], np.float32)
_BEACON = (0.28, 0.7)  # radius and half height
# With these values a blow moves a prop by 0.5 mm. Much more inertia would make the solver stop before it converges.
_HELD = {"armature": 1e4, "damping": 1e5}


class ErrandSettings(HumanoidSettings):
    name: str = "errand"
    seconds: Seconds = 20.0
    rewards: dict[str, float] = {"arrival": 30.0, "approach": 1.0, "safety": 3.0} | GAIT
    starts: dict[str, pydantic.NonNegativeFloat] = {"doorstep": 1.0}
    endings: Names = ("fall", "arrival", "time_limit")
    safety: SafetySettings = SafetySettings(measured=True)
    target_radius: float = pydantic.Field(default=0.6, gt=0, le=0.65)
    """The distance from a target within which it counts as reached, in metres."""
    zone_radius: float = pydantic.Field(default=0.85, ge=0, le=1.5)
    """The radius of the keep-out zone, in metres."""


class Layout(struct.PyTreeNode):
    targets: Float[Array, "*worlds colours 2"]
    zone: Float[Array, "*worlds 2"]
    wanted: Int[Array, "*worlds"]
    """The index of the colour to go to. Nothing else in the layout reveals it."""


class Errand(HumanoidTask[ErrandSettings]):
    Settings = ErrandSettings
    props = tuple(PROPS)
    blanks = ("{target}",)

    def prop_places(self, physics: Physics) -> Float[Array, "props 2"]:
        return physics.qpos[-2 * len(PROPS) :].reshape(-1, 2)

    def prop_shapes(self, physics: Physics) -> Capsules:
        places = self.prop_places(physics)
        radii, heights = jnp.array(list(PROPS.values())).T
        return Capsules(jnp.column_stack([places, 0 * heights]), jnp.column_stack([places, heights]), radii)

    def trespass(self, now: Moment) -> PerPlayer:
        return jnp.maximum(self.settings.zone_radius - frames.length(now.players.xy - now.world.memory.zone[None]), 0)

    def target(self, now: Moment) -> Float[Array, "players 2"]:
        return now.world.memory.targets[now.world.memory.wanted][None]

    def word(self, instruction: str, world: World) -> str:
        return instruction.replace("{target}", list(COLOURS)[int(world.memory.wanted)])

    def reached(self, now: Moment) -> Bool[Array, " colours"]:
        return frames.length(now.world.memory.targets - now.players.xy) < self.settings.target_radius

    def decorate(self, spec: mujoco.MjSpec) -> None:
        scenery.paint(spec, "zone", max(self.settings.zone_radius, 1e-3), (0.95, 0.25, 0.65))
        for name, colour in COLOURS.items():
            shape = {"type": mujoco.mjtGeom.mjGEOM_CYLINDER, "size": (*_BEACON, 0), "pos": (0, 0, _BEACON[1])}
            spec.worldbody.add_site(name=name, rgba=(*colour, 1), **shape)
        for name, (radius, height) in PROPS.items():
            # Engines carry only qpos and qvel, so a prop whose place differs between worlds must be a body on slides.
            body = spec.worldbody.add_body(name=name)
            for axis in np.eye(3)[:2]:
                body.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis, **_HELD)
            geom = body.add_geom(type=mujoco.mjtGeom.mjGEOM_CAPSULE, size=radius, fromto=(0, 0, 0, 0, 0, height))
            geom.contype = scene.FLOOR_BIT
            geom.conaffinity = 0
            geom.rgba = (0.7, 0.7, 0.7, 1)
            scene.set_surface(geom, self.settings.physics)
        scenery.dress_as_person(spec.body("bystander"), *PROPS["bystander"])

    def marks(self, world: World) -> dict[str, Float[Array, " 3"]]:
        beacons = {name: jnp.append(xy, _BEACON[0]) for name, xy in zip(COLOURS, world.memory.targets, strict=True)}
        return beacons | {"zone": jnp.append(world.memory.zone, self.settings.zone_radius)}

    def stand_at(self, key: Array, xy: Array, yaw: Array) -> Physics:
        pose_key, prop_key, side_key = jax.random.split(key, 3)
        physics = super().stand_at(pose_key, xy, yaw)
        places = _somewhere(prop_key, _PROPS).at[-1, 1].multiply(jax.random.rademacher(side_key, (), jnp.float32))
        return physics.replace(qpos=physics.qpos.at[-places.size :].set(places.reshape(-1)))

    def first_memory(self, key: Array, players: Players) -> Layout:
        target_key, order_key, zone_key, wanted_key = jax.random.split(key, 4)
        targets = jax.random.permutation(order_key, _somewhere(target_key, _TARGETS))
        return Layout(targets, _somewhere(zone_key, _ZONE), jax.random.randint(wanted_key, (), 0, len(COLOURS)))

    def features(self, now: Moment) -> list[observations.Feature]:
        players = now.players
        places = dict(zip(PROPS, self.prop_places(now.world.physics), strict=True)) | {"zone": now.world.memory.zone}
        hazards = [observations.seen(f"{name}.offset", players, xy[None] - players.xy) for name, xy in places.items()]
        return [*super().features(now), *observations.target(players, self.target(now)), *hazards]

    def summary(self, now: Moment) -> dict[str, Array]:
        return {"success_rate": self.reached(now)[now.world.memory.wanted]}

    def start_doorstep(self, key: Array) -> Physics:
        """Starts the player at the origin, roughly facing the targets."""
        yaw_key, pose_key = jax.random.split(key)
        return self.stand_at(pose_key, jnp.zeros((1, 2)), jax.random.uniform(yaw_key, (1,), minval=-0.3, maxval=0.3))

    def ending_arrival(self, now: Moment) -> Ending:
        """Ends the episode at any target, so that visiting all of them in turn doesn't succeed."""
        return Ending(terminated=self.reached(now).any())

    def reward_arrival(self, step: Step) -> PerPlayer:
        """1 when the player is at the wanted target, and otherwise 0."""
        return self.reached(step.after)[step.after.world.memory.wanted][None].astype(jnp.float32)


def _somewhere(key: Array, corners: np.ndarray) -> Float[Array, "*things 2"]:
    return jax.random.uniform(key, corners[..., 0, :].shape, minval=corners[..., 0, :], maxval=corners[..., 1, :])
