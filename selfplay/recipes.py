"""From a recipe, which may leave things open, to the config of a run on this machine."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
from ml_collections import ConfigDict

from agents.registry import agent_settings
from agents.storage import StoredPolicy
from arena.engines import resolve_engine
from arena.errors import DohyoError, unknown
from arena.settings import merge
from arena.tasks import task_settings
from selfplay.config import Config

Recipe: TypeAlias = ConfigDict | Mapping[str, Any]

_SIZES: dict[str, dict[str, Any]] = {
    "cpu": {"num_envs": 512, "total_steps": 4_000_000},
    "accelerator": {
        "num_envs": 4096,
        "total_steps": 100_000_000,
        "checkpoint_every": 10_000_000,
        "agent": {"hidden": (512, 256), "minibatch_size": 16_384, "epochs": 4, "learning_rate": 5e-4},
        "evaluation": {"every": 20_000_000, "episodes": 256},
    },
}
_SNAPSHOTS_IN_LAST_STAGE = 40
_GROUPS = 16
_SMALLEST_GROUP = 4


def default_config(task: str, agent: str = "ppo") -> ConfigDict:
    """A recipe of one stage, with every setting in it. Those that `sizes` chooses for the machine are None."""
    defaults = Config(task=task_settings({"name": task}).to_dict(), agent=agent_settings({"name": agent}).to_dict())
    sizes = {machine: _known(size, defaults.to_dict()) for machine, size in _SIZES.items()}
    blanks = jax.tree.map(lambda _: None, sizes["accelerator"], is_leaf=lambda node: not isinstance(node, dict))
    return ConfigDict(merge(defaults.to_dict(), blanks) | {"sizes": sizes}, type_safe=False)


def resolve(recipe: Recipe, stored: Config | None = None, parent: StoredPolicy | None = None) -> Config:
    """Checks a recipe, and fills in what it leaves open.

    The choices come from `stored` on a resume. Otherwise they fit this machine, and the network is `parent`'s.
    Stages before the task that `parent` was trained in are dropped.
    """
    wanted = _without_blanks(plain(recipe))
    sizes = wanted.pop("sizes", _SIZES)
    for machine in set(sizes) - set(_SIZES):
        raise unknown("setting", machine, _SIZES, prefix="sizes.")
    if stored is not None:
        chosen = stored.to_dict()
        for section in ("task", "agent"):
            if wanted.get(section, {}).get("name", chosen[section]["name"]) != chosen[section]["name"]:
                del chosen[section]
    else:
        chosen = _without_blanks(sizes.get("cpu" if jax.default_backend() == "cpu" else "accelerator", {}))
        if parent is not None:
            chosen = merge(chosen, {"agent": {"hidden": parent.policy.hidden, "symmetric": parent.policy.symmetric}})
    config = Config.parse(merge(chosen, wanted))
    if "name" not in config.task:
        raise DohyoError("The recipe names no task. Set task.name.")
    config = config.model_copy(
        update={
            "engine": resolve_engine(config.engine),
            "task": task_settings(config.task).to_dict(),
            "agent": agent_settings({"name": "ppo"} | config.agent).to_dict(),
        }
    )
    _check_stages(config)
    names = [config.stage_task(stage)["name"] for stage in range(len(config.stages))]
    if parent is not None and wanted.get("stages") and parent.task["name"] in names:
        # Going back to an earlier task would wash out what the parent knows.
        config = config.model_copy(update={"stages": config.stages[names.index(parent.task["name"]) :]})
    return _plan_league(_plan_stages(config, stored))


def plain(value: Any) -> Any:
    """ConfigDicts and tuples, at any depth, as dicts and lists."""
    if isinstance(value, ConfigDict | Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def _without_blanks(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {k: _without_blanks(v) if isinstance(v, Mapping) else v for k, v in settings.items() if v is not None}


def _known(size: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The part of `size` that the recipe's task and agent have settings for."""
    return {k: _known(v, defaults[k]) if isinstance(v, Mapping) else v for k, v in size.items() if k in defaults}


def _check_stages(config: Config) -> None:
    for index, stage in enumerate(config.stages):
        terms = task_settings(config.stage_task(index), f"stages.{index}.task").to_dict().get("rewards")
        for name in stage.anneal:
            if terms is not None and name not in terms:
                raise unknown(f"reward term in stages.{index}.anneal:", name, terms)


def _plan_stages(config: Config, stored: Config | None) -> Config:
    """Fixes each stage's length, in whole iterations."""
    iterations, shares = config.iterations(config.total_steps), sum(stage.share for stage in config.stages)
    stages: list[Any] = []
    for index, stage in enumerate(config.stages):
        if stored is not None and index < len(stored.stages):
            steps = stored.stages[index].steps
        elif index < len(config.stages) - 1:
            steps = max(1, math.floor(iterations * stage.share / shares)) * config.batch_steps
        else:
            steps = config.iterations(config.total_steps - sum(done.steps for done in stages)) * config.batch_steps
        stages.append(stage.model_copy(update={"steps": stage.steps or steps}))
    return config.model_copy(update={"stages": tuple(stages)})


def _plan_league(config: Config) -> Config:
    league, worlds, devices = config.league, config.num_envs, jax.device_count()
    most = max(1, min(max(_GROUPS, devices), worlds // _SMALLEST_GROUP))
    divisors = [count for count in range(1, most + 1) if worlds % count == 0]
    groups = league.groups or max(divisors, key=lambda count: (math.gcd(count, devices), count))
    if worlds % groups:
        raise DohyoError(f"league.groups ({groups}) must divide num_envs ({worlds}).")
    every = league.snapshot_every or (config.stages[-1].steps or 0) // _SNAPSHOTS_IN_LAST_STAGE
    planned = {
        "groups": groups,
        "snapshot_every": league.snapshot_every or config.iterations(every) * config.batch_steps,
    }
    return config.model_copy(update={"league": league.model_copy(update=planned)})
