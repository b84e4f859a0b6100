"""`walk`, in worlds that differ in mass, friction, gains, pushes, noise and delay."""

from ml_collections import ConfigDict

from selfplay import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("walk")
    # A body that can't walk yet learns nothing from being knocked over.
    config.stages = [{"share": 1, "task": {"randomise": config.task.randomise.to_dict()}}, {"share": 3}]
    # Any walker rides out a push of 1.5 m/s, so gentler ones than these teach it nothing.
    config.task.randomise.update(
        mass=(0.75, 1.25), friction=(0.6, 1.3), gains=(0.85, 1.15), push=(0.5, 3.0), noise=(0.0, 0.03), delay=(0, 1)
    )
    return config
