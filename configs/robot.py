"""Trains the humanoid from MuJoCo's own MJCF file to walk and then to wrestle."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("sumo")
    use_soap(config)
    config.task.robot.mjcf = "package://mujoco/mjx/test_data/humanoid/humanoid.xml"
    config.task.robot.root = "torso"
    config.task.robot.feet = ["foot_right", "foot_left"]
    # In the file the robot stands with straight knees, so these angles bend its legs.
    bends = {"hip_x": -0.1, "hip_y": -0.45, "knee": -0.75, "ankle_y": -0.33}
    config.task.robot.angles = {
        f"{joint}_{side}": angle for joint, angle in bends.items() for side in ("left", "right")
    }
    config.sizes.cpu.total_steps = 10_000_000
    config.sizes.accelerator.total_steps = 250_000_000
    config.stages = [
        {"share": 0.65, "task": {"name": "walk"}},
        {"share": 0.35, "anneal": ["alive", "approach"], "anneal_share": 0.3},
    ]
    return config
