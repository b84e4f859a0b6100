"""Finds a humanoid robot's legs, arms and head from the tree of its joints, without using their names."""

from typing import NamedTuple

import mujoco
import numpy as np

from arena.bodies.body import SIDES
from arena.bodies.robot_model import RobotModel

_ASIDE = 0.06  # heights of the centre of mass, beyond which a part is on one side of the body


class Anatomy(NamedTuple):
    """Chains of joints from the trunk outward, as indices of `RobotModel.joints`. Limbs are keyed by their side."""

    legs: dict[str, list[int]]
    """It is empty unless the robot stands on two legs."""
    arms: dict[str, list[int]]
    neck: list[int]


def joint_bodies(robot_model: RobotModel) -> np.ndarray:
    """Returns the body of each of the robot's joints."""
    return robot_model.model.dof_bodyid[robot_model.speed_columns]


def joints_above(robot_model: RobotModel, dof: int) -> list[int]:
    """Returns the actuated joints from the root down to one of MuJoCo's degrees of freedom, including its own."""
    joints = {column: index for index, column in enumerate(robot_model.speed_columns)}
    chain = []
    while dof >= 0:
        if dof in joints:
            chain.append(joints[dof])
        dof = robot_model.model.dof_parentid[dof]
    return chain[::-1]


def joints_moving(robot_model: RobotModel, body: int) -> list[int]:
    """Returns the actuated joints from the root down to a body."""
    model = robot_model.model
    welded = model.body_weldid[body]
    return joints_above(robot_model, model.body_dofadr[welded] + model.body_dofnum[welded] - 1)


def find(robot_model: RobotModel) -> Anatomy:
    model = robot_model.model
    data = robot_model.posed(robot_model.rest)
    mujoco.mj_comPos(model, data)
    chains = [joints_above(robot_model, dof) for dof in robot_model.speed_columns]
    leftward = data.subtree_com[joint_bodies(robot_model), 1] / robot_model.centre[2]
    legs = _legs(robot_model, leftward)
    taken = {joint for leg in legs.values() for joint in chains[leg[-1]]}
    upper = [chain for chain in chains if not any(leg[0] in chain for leg in legs.values()) and chain[-1] not in taken]
    arms = {}
    for side, sign in SIDES.items():
        if own := [joint for *_, joint in upper if sign * leftward[joint] > _ASIDE]:
            shoulder = max(own, key=lambda joint: sum(joint in chain for chain in chains))
            arms[side] = _until_a_fork(shoulder, chains)
            taken |= set(chains[shoulder])
    central = [chain for chain in upper if chain[-1] not in taken and np.abs(leftward[chain]).max() < _ASIDE]
    neck = [joint for joint in max(central, key=len, default=[]) if joint not in taken]
    return Anatomy(legs, arms, neck)


def _legs(robot_model: RobotModel, leftward: np.ndarray) -> dict[str, list[int]]:
    bodies = [robot_model.model.geom_bodyid[robot_model.sole(foot)].min() for foot in robot_model.feet]
    chains = {tuple(joints_moving(robot_model, body)) for body in bodies}
    # A toe that is listed as a foot continues the chain of its leg.
    legs = [chain for chain in chains if not any(other == chain[: len(other)] for other in chains - {chain})]
    if len(legs) != 2:
        return {}
    right, left = sorted(legs, key=lambda chain: leftward[chain[-1]])
    return {"right": [j for j in right if j not in left], "left": [j for j in left if j not in right]}


def _until_a_fork(first: int, chains: list[list[int]]) -> list[int]:
    """Follows an arm to its end, or to the hand from which its fingers branch."""
    limb = [first]
    while len(next_joints := [chain[-1] for chain in chains if chain[-2:-1] == limb[-1:]]) == 1:
        limb += next_joints
    return limb
