"""Episodes of a robot's policy on the robot's own MJCF, in a plain MuJoCo loop."""

import os
from pathlib import Path

import mujoco
import numpy as np

from arena.utils import frames
from arena.utils.errors import DohyoError
from dohyo_bot.robot_bot import RobotBot
from dohyo_bot.robot_policy import Reference, RobotPolicy

_PLANE = mujoco.mjtGeom.mjGEOM_PLANE
_FALLEN = 0.5  # A walker has fallen when its root is at this share of its first height, or its tilt has this cosine.


def play_episodes(
    policy: RobotPolicy, mjcf: str | os.PathLike[str], episodes: int = 100, seed: int = 0
) -> dict[str, float]:
    """Returns the share of episodes that were completed, and the mean errors.

    The starts and a walker's commands are drawn as in the policy's task. There is no other randomisation.
    """
    bot = RobotBot(policy, model := _load_scene(Path(mjcf).expanduser()))
    rows = []
    for episode in range(episodes):
        random = np.random.default_rng((seed, episode))
        data = _start(bot, model, random)
        bot.reset()
        reference = policy.reference
        rows.append(_track(bot, model, data, reference) if reference else _walk(bot, model, data, random))
    return {"num_eps": episodes} | {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def _load_scene(path: Path) -> mujoco.MjModel:
    try:
        model = mujoco.MjModel.from_xml_path(str(path))
    except ValueError as error:
        raise DohyoError(f"Can't read {path}: {' '.join(str(error).split())}") from None
    if _PLANE not in model.geom_type:
        raise DohyoError(f"{path} has no floor. Name a scene that has the robot on a plane, such as scene_mjx.xml.")
    return model


def _start(bot: RobotBot, model: mujoco.MjModel, random: np.random.Generator) -> mujoco.MjData:
    """Puts the robot near its clip's first frame or its default pose, and raises it until it is clear of the floor."""
    data = mujoco.MjData(model)
    noise = bot.policy.rules["pose_noise"]
    if (reference := bot.policy.reference) is None:
        qpos = np.r_[0, 0, 0, 1, 0, 0, 0, [joint.stance for joint in bot.policy.joints]]
    else:
        tilt = frames.direction(np.r_[1, random.uniform(-noise, noise, 3) / 2])
        turn = reference.body_quat_w[0, 0]
        spin = frames.rotate(frames.inverse(turn), reference.body_ang_vel_w[0, 0])
        qpos = np.r_[reference.body_pos_w[0, 0], frames.compose(turn, tilt), reference.joint_pos[0]]
        data.qvel[bot.qvel_columns] = np.r_[reference.body_lin_vel_w[0, 0], spin, reference.joint_vel[0]]
    qpos[7:] += random.uniform(-noise, noise, len(qpos) - 7)
    data.qpos[bot.qpos_columns] = qpos
    mujoco.mj_fwdPosition(model, data)
    on_floor = (model.geom_type[data.contact.geom] == _PLANE).any(axis=1)
    data.qpos[bot.qpos_columns[2]] -= data.contact.dist[on_floor].min(initial=0)
    return data


def _step(bot: RobotBot, model: mujoco.MjModel, data: mujoco.MjData) -> None:
    for _ in range(bot.action_repeat):
        bot.control(data)
        mujoco.mj_step(model, data)
    if data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number:
        raise DohyoError("The simulation diverged. Give the model a shorter time step, or its joints their armature.")


def _track(bot: RobotBot, model: mujoco.MjModel, data: mujoco.MjData, reference: Reference) -> dict[str, float]:
    """Plays the clip to its last frame, unless the task's ending `off_track` applies first."""
    rules = bot.policy.rules
    watched = np.isin(reference.bodies, [reference.anchor, *reference.extremities])
    anchor = reference.bodies.index(reference.anchor)
    errors = []
    for step in range(1, len(reference.joint_pos)):
        _step(bot, model, data)
        own, wanted = bot.poses(data, step)
        errors.append(frames.length(own.from_root - wanted.from_root).mean())
        height = np.abs(own.positions - wanted.positions)[0, watched, 2].max()
        tilt = np.abs(frames.up_in_body(own.orientations) - frames.up_in_body(wanted.orientations))[0, anchor, 2]
        if has_failed := height > rules["height_tolerance"] or tilt > rules["tilt_tolerance"]:
            break
    return {"success_rate": not has_failed, "mean_ep_len": len(errors), "tracking_error": float(np.mean(errors))}


def _walk(bot: RobotBot, model: mujoco.MjModel, data: mujoco.MjData, random: np.random.Generator) -> dict[str, float]:
    rules = bot.policy.rules
    ranges = np.transpose([rules["forward"], rules["leftward"], rules["turn"]])
    first_height = bot.read(data).position[0, 2]
    errors = []
    for step in range(max(1, round(rules["seconds"] / bot.period))):
        if step == 0 or random.random() < bot.period / rules["command_every"]:
            bot.command = random.uniform(*ranges) * (random.random() >= rules["standing_share"])
        _step(bot, model, data)
        own = bot.read(data)
        errors.append(frames.length(frames.to_heading(own.heading, own.velocity)[0, :2] - bot.command[:2]))
        if has_fallen := min(own.position[0, 2] / first_height, own.uprightness[0]) < _FALLEN:
            break
    return {"success_rate": not has_fallen, "mean_ep_len": len(errors), "velocity_error": float(np.mean(errors))}
