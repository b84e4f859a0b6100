"""The command that shows a robot. It takes the parsed options, and its docstring is its help."""

import io
from argparse import Namespace
from pathlib import Path
from typing import Any

import mujoco
from PIL import Image

from arena.bodies.body import HumanoidSpec
from arena.bodies.joint_layout import JointLayout
from arena.bodies.robot_model import Foot, Joint, RobotModel
from arena.bodies.robots import RobotSettings, packing
from arena.camera import portrait
from arena.engines import ENGINE_NAMES, UnsupportedError, find_obstacle, make_engine
from arena.scene.scene import PhysicsSettings, Scene
from arena.utils.errors import DohyoError
from selfplay.cli import outputs, overrides
from selfplay.cli.reports import Report, table
from selfplay.utils.files import write_whole

_SECTIONS = ("task.robot.", "task.physics.")
_COLUMNS = ("low", "stance", "high", "torque_limit", "gain", "damping", "armature", "action_scale")


def robot(options: Namespace) -> Report:
    """Shows what Dohyo understands of a robot's MJCF or URDF file, and draws it."""
    file = packing.locate(options.file)
    name = options.out or f"{file.stem}_robot.png"
    picture = outputs.check("--out", name, outputs.PICTURE, inputs=[file])
    settings, physics = _settings(options)
    robot_model = settings.robot_model()
    figures = _describe(robot_model) | {"preset": settings.preset or None}
    figures["engines"] = _engines(Scene(JointLayout([0], HumanoidSpec(), settings), physics), settings)
    try:
        _draw(robot_model, picture)
        verdict = f"{picture} shows how it looks, and then what collides. The feet are yellow."
    except DohyoError as error:
        if options.out:
            raise
        return Report(figures | {"picture": None}, f"{_as_text(figures)}\n\nThere is no picture. {error}")
    return Report(figures | {"picture": str(picture)}, f"{_as_text(figures)}\n\n{verdict}")


def _settings(options: Namespace) -> tuple[RobotSettings, PhysicsSettings]:
    """Returns the recipe's settings, if one is named, with the command's overrides and its file."""
    for key in options.overrides:
        if not f"{key}.".startswith(_SECTIONS) or key == "task.robot.mjcf":
            raise DohyoError(f"{key} has no effect here. FILE names the model, and task.robot and task.physics apply.")
    task = overrides.apply(options.recipe or {}, options.overrides | {"task.robot.mjcf": options.file})["task"]
    physics = PhysicsSettings.parse(task.get("physics", {}), "task.physics")
    return RobotSettings.parse(task["robot"], "task.robot"), physics


def _describe(robot_model: RobotModel) -> dict[str, Any]:
    model = robot_model.model
    driven = {joint.name for joint in robot_model.joints}
    parts: list[Joint | Foot] = [*robot_model.joints, *robot_model.feet]
    names = [model.joint(index).name for index in range(1, model.njnt)]
    shapes = [mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower() for kind in model.geom_type[robot_model.solids]]
    return {
        "root": model.body(1).name,
        "feet": [foot.name for foot in robot_model.feet],
        "mass": float(model.body_mass.sum()),
        "height": robot_model.height,
        "is_symmetric": robot_model.is_symmetric,
        "without_twin": [part.name for part in parts if not part.twin],
        "solids": {shape: shapes.count(shape) for shape in sorted(set(shapes))},
        "joints": [_describe_joint(model, joint) for joint in robot_model.joints],
        "passive_joints": [name for name in names if name not in driven],
        "body_names": robot_model.body_names and robot_model.body_names._asdict(),
    }


def _describe_joint(model: mujoco.MjModel, joint: Joint) -> dict[str, Any]:
    own = model.joint(joint.name)
    unlimited = {} if own.limited[0] else {"low": None, "high": None}
    return joint._asdict() | unlimited | {"armature": float(own.armature[0]), "twin": joint.twin or None}


def _engines(scene: Scene, settings: RobotSettings) -> dict[str, dict[str, Any]]:
    reasons = {name: find_obstacle(name) or _refusal(name, scene) for name in ENGINE_NAMES}
    if reasons["simd"] and "contacts between" in reasons["simd"] and not settings.capsules:
        reasons["simd"] += " --config.task.robot.capsules=True replaces such shapes."
    return {name: {"runs": reason is None, "reason": reason} for name, reason in reasons.items()}


def _refusal(engine: str, scene: Scene) -> str | None:
    try:
        make_engine(engine, scene, 1)
    except UnsupportedError as error:
        return str(error)
    return None


def _draw(robot_model: RobotModel, path: Path) -> None:
    buffer = io.BytesIO()
    Image.fromarray(portrait.draw(robot_model)).save(buffer, "PNG")
    write_whole(path, buffer.getvalue())


def _as_text(figures: dict[str, Any]) -> str:
    unmatched = ", ".join(figures["without_twin"])
    facts = {
        "preset": figures["preset"],
        "root": figures["root"],
        "feet": ", ".join(figures["feet"]),
        "mass": f"{figures['mass']:.4g} kg",
        "height": f"{figures['height']:.3f} m, at the root in its stance",
        "symmetric": "yes" if figures["is_symmetric"] else f"no{f': nothing mirrors {unmatched}' * bool(unmatched)}",
        "collides by": ", ".join(f"{count} × {shape}" for shape, count in figures["solids"].items()),
        "passive joints": ", ".join(figures["passive_joints"]),
    }
    facts |= {
        f"runs on {name}": "yes" if own["runs"] else f"no. {own['reason']}" for name, own in figures["engines"].items()
    }
    joints = [
        [joint["name"], joint["twin"] or "-", *("-" if joint[key] is None else joint[key] for key in _COLUMNS)]
        for joint in figures["joints"]
    ]
    header = [f"{len(joints)} joints", "twin", *(key.replace("_", " ") for key in _COLUMNS)]
    summary = table([(label, fact) for label, fact in facts.items() if fact], left=2)
    return f"{summary}\n\n{table([header, *joints], left=2)}"
