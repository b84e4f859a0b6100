"""Compares the body that a policy was trained with to a task's, and sets up games between different bodies."""

from collections.abc import Mapping, Sequence
from typing import Any

from agents.io.storage import StoredPolicy
from agents.policies import growing
from agents.policies.policy import Policy
from arena.bodies.robots import BUILT_IN, RobotSettings
from arena.mdp.protocol import Task
from arena.scene.scene import PhysicsSettings
from arena.utils.errors import DohyoError

PUSHER = "pusher"
"""Name of a shipped walking policy. Games show it the opponent as its target, so it walks straight at them."""

Settings = Mapping[str, Any]


def robot_of(task: Settings, side: str = "robot") -> RobotSettings:
    return RobotSettings.parse(task.get(side, {}), f"task.{side}")


def has_robot(task: Settings) -> bool:
    return any(robot_of(task, side).is_robot for side in ("robot", "rival"))


def changes(old: Settings, new: Settings) -> list[str]:
    """The sections that differ between two tasks, among those that decide how a body moves."""
    before, after = _physics_of(old), _physics_of(new)
    if 0 < before["max_contacts"] < after["max_contacts"]:  # Room for more contacts does no harm.
        after["max_contacts"] = before["max_contacts"]
    plain = ["body"] * (old.get("body") != new.get("body")) + ["physics"] * (before != after)
    return plain + [side for side in ("robot", "rival") if not robot_of(old, side).is_same(robot_of(new, side))]


def _physics_of(task: Settings) -> dict[str, Any]:
    """The physics, with the defaults of settings that an old file lacks, and without those that only change speed."""
    physics = PhysicsSettings.parse(task.get("physics", {}), "task.physics")
    return physics.model_dump(exclude={"jacobian", "graph_mode"})


def bring_own(game: Settings, tasks: Sequence[Settings]) -> dict[str, Any]:
    """The game's settings, changed so that each of two policies plays with the robot that it was trained with.

    `tasks` holds the settings of the two training tasks. If they have the same robot, the game is unchanged.
    """
    if len(tasks) != 2 or any(robot_of(task, "rival").mjcf for task in tasks):
        return dict(game)
    first, second = map(robot_of, tasks)
    if first.is_same(second):
        return dict(game)
    humanoid = next((task for task in tasks if not robot_of(task).is_robot and "body" in task), game)
    rival = second.to_dict() if second.is_robot else {"mjcf": BUILT_IN}
    return {**game, "robot": first.to_dict(), "rival": rival} | {key: humanoid[key] for key in {"body"} & {*humanoid}}


def side_of(stored: StoredPolicy, task: Task, sides: Sequence[int] = (0, 1)) -> int | None:
    """In a game between two different bodies, the first of `sides` that has the policy's body. Otherwise None."""
    if not (task.has_scene and task.scene.joint_layout.is_mixed) or robot_of(stored.task, "rival").mjcf:
        return None
    robot_models = [task.scene.joint_layout.robot_models[task.teams.index(side)] for side in sides]
    joints = [tuple(joint.name for joint in each.joints) for each in robot_models]
    return sides[joints.index(stored.policy.actions)] if stored.policy.actions in joints else None


def one_for_each_side(pair: Sequence[StoredPolicy], task: Task) -> StoredPolicy:
    """Joins a policy for the first team and a policy for the second into one policy with roles."""
    roles = list(dict.fromkeys(task.roles))
    first, second = pair
    if len(roles) != 2:
        raise DohyoError(
            f"Both sides of {task.settings.name} have one role and one body, so they start from one policy."
        )
    if first.controller or second.controller:
        raise DohyoError("Policies that command a controller can't be joined. Start from one.")
    symmetric = first.policy.symmetric and second.policy.symmetric
    policies = [stored.policy.for_role(role).adapt(task.spaces) for role, stored in zip(roles, pair, strict=True)]
    holder = growing.smallest_holder(policies)
    parts = {
        role: growing.grow(policy, holder, f"The two policies' networks differ, and that of the {role}").replace(
            symmetric=symmetric
        )
        for role, policy in zip(roles, policies, strict=True)
    }
    return StoredPolicy(Policy.of_roles(parts), task.settings.to_dict(), 0)
