"""The settings by which shipped recipes learn quickly. A release may change them, and a resumed run keeps its own."""

import copy
import logging
import re
from typing import Any

from ml_collections import ConfigDict

from arena.utils.settings import flatten
from selfplay.config import dotted_keys
from selfplay.config.config import Config
from selfplay.config.recipes import plain

SOAP_SETTINGS = {"optimizer": "soap", "learning_rate": 1.5e-3, "final_learning_rate_share": 0.05, "unroll": 16}
SOAP_WORLDS = 256  # on a CPU
_log = logging.getLogger("dohyo")


def use_soap(config: ConfigDict, **agent: Any) -> None:
    """Has a PPO recipe learn with SOAP, from small and frequent rollouts. Keywords are more settings of the agent."""
    settings = SOAP_SETTINGS | agent
    config.agent.update(settings)
    config.sizes.cpu.num_envs = SOAP_WORLDS
    # These have not been tuned. An accelerator needs its many worlds, so smaller minibatches give it at least as many
    # gradient steps as a CPU takes, in as many epochs. The learning rate is lower because the layers are wider.
    config.sizes.accelerator.agent.update(minibatch_size=8192, epochs=2, learning_rate=1e-3)
    mark_as_tuned(config, *(f"agent.{name}" for name in settings))


def mark_as_tuned(config: ConfigDict, *keys: str) -> None:
    """Records the values that these dotted keys have now. Those values are for new runs only, as `sizes` are.

    Stages are counted from the end, as in `stages.-1.share`, because a run may leave out the first ones.
    """
    values = _by_key(plain(config))
    config.tuned = [*config.get("tuned", []), *([key, values[key]] for key in keys)]


def unmark(recipe: dict[str, Any], key: str) -> None:
    """A setting that the user gives is no longer the recipe's choice, even if its value is the same."""
    if "tuned" in recipe:
        key = re.sub(r"^stages\.(\d+)", lambda stage: f"stages.{int(stage[1]) - len(recipe['stages'])}", key)
        recipe["tuned"] = [mark for mark in recipe["tuned"] if mark[0] != key]


def with_stored_tuning(recipe: dict[str, Any], stored: Config) -> dict[str, Any]:
    """Returns the recipe with a stored run's own value for each tuned setting that still has its marked value."""
    wanted = _by_key(recipe)
    own = _by_key(stored.to_dict())
    unchanged = [key for key, value in recipe.get("tuned", []) if wanted.get(key) == value]
    # A reward term that a run lacks is left blank, and so is dropped.
    own = {key: None for key in unchanged if key.startswith("task.rewards.")} | own
    # A run spells out a stage's rewards in full, so all that can be compared is whether the stage has any.
    own |= {key: wanted[key] if key in own else {} for key in unchanged if key.endswith(".task.rewards")}
    kept = {key: own[key] for key in unchanged if key in own and own[key] != wanted[key]}
    if not kept:
        return recipe
    recipe = copy.deepcopy(recipe)
    for key, value in kept.items():
        dotted_keys.assign(recipe, _counted_from_start(key, recipe), value)
    for sizes in recipe.get("sizes", {}).values():  # They were chosen together with those settings.
        sizes |= {"num_envs": stored.num_envs, "total_steps": stored.total_steps}
    in_sizes = [item for sizes in recipe.get("sizes", {}).values() for item in flatten(sizes).items()]
    if settings := ", ".join(f"{key}={value}" for key, value in kept.items() if (key, value) not in in_sizes):
        _log.info("The run keeps %s. For the recipe's present values, choose another --workdir.", settings)
    return recipe


def _counted_from_start(key: str, recipe: dict[str, Any]) -> str:
    return re.sub(r"^stages\.(-\d+)", lambda stage: f"stages.{int(stage[1]) + len(recipe['stages'])}", key)


def _by_key(settings: dict[str, Any]) -> dict[str, Any]:
    stages = settings.get("stages")
    if not isinstance(stages, list):
        return flatten(settings)
    by_index = {str(index - len(stages)): stage for index, stage in enumerate(stages)}
    tasks = {index: stage.get("task") or {} for index, stage in by_index.items()}
    rewards = {f"stages.{index}.task.rewards": task["rewards"] for index, task in tasks.items() if "rewards" in task}
    return flatten(settings | {"stages": by_index}) | rewards
