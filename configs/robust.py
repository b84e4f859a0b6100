"""Trains `walk` with randomised mass, friction, gains, pushes, noise and delay."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("walk")
    use_soap(config)
    config.sizes.cpu.total_steps = 8_000_000
    config.sizes.accelerator.total_steps = 80_000_000
    # The first stage has no randomisation, since a body that can't walk yet learns nothing from being knocked over.
    config.stages = [{"share": 1, "task": {"randomise": config.task.randomise.to_dict()}}, {"share": 3}]
    # A walker usually survives a push of 1.5 m/s without training, so the pushes must be stronger to teach it.
    config.task.randomise.update(
        mass=(0.75, 1.25), friction=(0.6, 1.3), gains=(0.85, 1.15), push=(0.5, 3.0), noise=(0.0, 0.03), delay=(0, 1)
    )
    return config
