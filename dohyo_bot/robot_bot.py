"""A controller for a robot in its own MJCF, which reads only what deployment code reads."""

import collections

import mujoco
import numpy as np

from arena.bodies.kinematics import Pose
from arena.observations import deployment
from arena.observations.observations import Feature
from arena.observations.settings import MAX_HISTORY
from arena.scene.players import Players
from arena.utils.errors import DohyoError
from dohyo_bot.robot_policy import RobotPolicy


class RobotBot:
    """Call `control(data)` before every `mj_step`, and `reset()` before every episode.

    Joints and bodies are matched by name. The bot applies the torques of the policy's own PD controllers through
    `data.qfrc_applied`, so it switches the model's actuators off. A tracker must start at its clip's first frame.
    """

    def __init__(self, policy: RobotPolicy, model: mujoco.MjModel) -> None:
        self.policy = policy
        self._model = model
        joints = [self._find(mujoco.mjtObj.mjOBJ_JOINT, joint.name) for joint in policy.joints]
        root = model.body_jntadr[model.body_rootid[model.jnt_bodyid[joints[0]]]]
        if root < 0 or model.jnt_type[root] != mujoco.mjtJoint.mjJNT_FREE:
            raise DohyoError("The robot is fixed to the world. Give its root a <freejoint/>.")
        self.qpos_columns = np.r_[model.jnt_qposadr[root] + np.arange(7), model.jnt_qposadr[joints]]
        """The entries of `qpos` that hold the root's pose, and then the policy's joints."""
        self.qvel_columns = np.r_[model.jnt_dofadr[root] + np.arange(6), model.jnt_dofadr[joints]]
        names = policy.reference.bodies if policy.reference else ()
        self.bodies = [self._find(mujoco.mjtObj.mjOBJ_BODY, name) for name in names]
        """The ids of the tracked bodies."""
        self.period = 1 / policy.rules["physics"]["control_rate"]
        self.action_repeat = round(self.period / model.opt.timestep)
        """The number of physics steps for which the bot holds an action."""
        if abs(self.action_repeat * model.opt.timestep / self.period - 1) > 0.01:
            raise DohyoError(f"The scene's time step must divide the control period, {self.period:.4g} s.")
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
        servos = [
            (each.stance, each.action_scale, each.gain, each.damping, each.torque_limit) for each in policy.joints
        ]
        self._stance, self._scale, self._gain, self._damping, self._limit = np.transpose(servos)
        self.command = np.zeros(3)
        """For a walker, the speeds ahead and to the left in m/s, and the rate of turning to the left in rad/s."""
        self.reset()

    def reset(self) -> None:
        self._ticks = 0
        self._action = np.zeros(len(self.policy.joints))
        self._history: collections.deque[dict[str, float]] = collections.deque(maxlen=MAX_HISTORY)

    def control(self, data: mujoco.MjData) -> None:
        """Sets the torques of the policy's joints."""
        step, held = divmod(self._ticks, self.action_repeat)
        if not held:
            features = self._observe(data, step)
            self._history.appendleft({k: x for signs, rows in features for k, x in zip(signs, rows[0], strict=True)})
            self._action = self.policy.act(self._history, step)
        dofs = self.qvel_columns[6:]
        errors = self._stance + self._scale * self._action - data.qpos[self.qpos_columns[7:]]
        data.qfrc_applied[dofs] = np.clip(
            self._gain * errors - self._damping * data.qvel[dofs], -self._limit, self._limit
        )
        self._ticks += 1

    def read(self, data: mujoco.MjData) -> Players:
        """Returns the state of the root and the joints. It has no contacts, since the robot doesn't sense them."""
        position, orientation, angles = np.split(data.qpos[None, self.qpos_columns], [3, 7], axis=1)
        velocity, spin, speeds = np.split(data.qvel[None, self.qvel_columns], [3, 6], axis=1)
        no = np.zeros(1, bool)
        return Players(position, orientation, angles, velocity, spin, speeds, np.zeros((1, 0), bool), no, no)

    def poses(self, data: mujoco.MjData, step: int) -> tuple[Pose, Pose]:
        """Returns the tracked bodies of the robot, and those of the reference at that control step."""
        reference = self.policy.reference
        assert reference is not None
        mujoco.mj_kinematics(self._model, data)  # After `mj_step`, the bodies' poses are a step behind `qpos`.
        frame = [min(step, len(reference.body_pos_w) - 1)]
        own = Pose(data.xpos[None, self.bodies], data.xquat[None, self.bodies])
        return own, Pose(reference.body_pos_w[frame], reference.body_quat_w[frame])

    def _observe(self, data: mujoco.MjData, step: int) -> list[Feature]:
        players = self.read(data)
        features = [
            deployment.base_lin_vel(players),
            deployment.base_ang_vel(players),
            deployment.projected_gravity(players),
            *deployment.joint_readings(players, self.policy.joints, self._action[None]),
        ]
        if (reference := self.policy.reference) is None:
            twist = np.array([self.command], float)
            cycles = np.array([step * self.period / self.policy.rules["gait_period"]])
            return [*features, deployment.velocity_command(twist), deployment.gait_phase(cycles)]
        frame = [min(step, len(reference.joint_pos) - 1)]
        anchor = [reference.bodies.index(reference.anchor)]
        anchors = [Pose(*(values[:, anchor] for values in pose)) for pose in self.poses(data, step)]
        return [
            *features,
            *deployment.motion_command(self.policy.joints, reference.joint_pos[frame], reference.joint_vel[frame]),
            deployment.motion_anchor_pos_b(*anchors),
            deployment.motion_anchor_ori_b(*anchors),
        ]

    def _find(self, kind: mujoco.mjtObj, name: str) -> int:
        if (index := mujoco.mj_name2id(self._model, kind, name)) < 0:
            raise DohyoError(
                f"The model has no {mujoco.mju_type2Str(kind)} {name!r}, which {self.policy.path} needs."
                " Use the robot that it was trained for."
            )
        return index
