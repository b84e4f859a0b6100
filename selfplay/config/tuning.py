"""The settings by which shipped recipes learn quickly. A release may change them, and a resumed run keeps its own."""

import copy
import logging
from typing import Any

from ml_collections import ConfigDict

from arena.utils.settings import flatten
from selfplay.config.config import Config
from selfplay.config.recipes import plain

_log = logging.getLogger("dohyo")


def use_soap(config: ConfigDict) -> None:
    """Has a PPO recipe learn with SOAP, from small and frequent rollouts. `docs/learner.md` says what each is worth."""
    config.agent.update(optimizer="soap", unroll=16, final_learning_rate_share=0.05)
    config.sizes.cpu.update(num_envs=256, agent={"learning_rate": 1.5e-3})
    mark_as_tuned(config, "agent.optimizer", "agent.unroll", "agent.final_learning_rate_share")


def mark_as_tuned(config: ConfigDict, *keys: str) -> None:
    """Records the values that these dotted keys have now. Those values are for new runs only, as `sizes` are."""
    values = flatten(plain(config))
    config.tuned = [*config.get("tuned", []), *([key, values[key]] for key in keys)]


def as_begun(recipe: dict[str, Any], stored: Config) -> dict[str, Any]:
    """The recipe, with a stored run's own value for each tuned setting that nobody has changed since it was marked."""
    recipe = copy.deepcopy(recipe)
    own = stored.to_dict()
    # A run that started from a policy may have skipped the recipe's first stages.
    own["stages"] = recipe.get("stages", [])[: -len(own["stages"])] + own["stages"]
    wanted = flatten(recipe)
    begun = flatten(own)
    kept = [key for key, value in recipe.get("tuned", []) if wanted.get(key) == value != begun.get(key, value)]
    for key in kept:
        *path, name = (int(part) if part.isdecimal() else part for part in key.split("."))
        section: Any = recipe
        for part in path:
            section = section[part]
        section[name] = begun[key]
    if kept:
        settings = ", ".join(f"{key}={begun[key]}" for key in kept)
        _log.info("The run keeps %s. For the recipe's present values, choose another --workdir.", settings)
    return recipe
