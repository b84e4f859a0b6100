"""Turns a recipe, which may leave settings open, into the config of a run on this machine."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
from ml_collections import ConfigDict

from agents.io.storage import StoredPolicy
from agents.policies import growing
from agents.policies.policy import Policy
from agents.registry import agent_settings
from arena.engines import resolve_engine
from arena.tasks import override_task, task_settings
from arena.utils.errors import DohyoError, unknown
from arena.utils.settings import merge, split_commas
from selfplay.config.bodies import PUSHER, has_robot
from selfplay.config.config import Config, EvaluationSettings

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
# A policy on a controller decides far less often, so it has fewer samples and a horizon of fewer decisions.
_ON_A_CONTROLLER: dict[str, Any] = {
    "agent": {"unroll": 16, "discount": 0.96, "entropy_weight": 0.01},
    "sizes": {"cpu": {"num_envs": 256, "agent": {"epochs": 4, "minibatch_size": 512}}},
}
_FROM_PARENT = ("network", "hidden", "attention", "memory_size", "symmetric")
_SAME_IN_A_RUN = {"name", "unroll", *_FROM_PARENT}
_SNAPSHOTS_IN_LAST_STAGE = 40
_GROUPS = 16
_SMALLEST_GROUP = 4


def default_config(task: str, agent: str = "ppo", controller: str = "") -> ConfigDict:
    """A one-stage recipe with every setting. Settings that the machine or a parent policy decides are None."""
    defaults = Config(task=task_settings({"name": task}).to_dict(), agent=agent_settings({"name": agent}).to_dict())
    left_open = merge(_SIZES["accelerator"], {"agent": dict.fromkeys(_FROM_PARENT, True)})
    blanks = jax.tree.map(lambda _: None, _for_agent(left_open, agent), is_leaf=lambda node: not isinstance(node, dict))
    recipe = merge(defaults.to_dict(), blanks) | {"sizes": _SIZES}
    if controller:
        recipe = merge(recipe, {"control": {"controller": controller}} | (_ON_A_CONTROLLER if agent == "ppo" else {}))
    return ConfigDict(recipe, type_safe=False)


def resolve(recipe: Recipe, stored: Config | None = None, parent: StoredPolicy | None = None) -> Config:
    """Checks a recipe, and fills in the settings that it leaves open.

    On a resume they come from `stored`. Otherwise they suit this machine, and the network follows that of `parent`,
    widened if the machine's sizes ask for more. Stages that come before the parent's task are dropped.
    """
    wanted = _without_blanks(plain(recipe))
    if "phases" in wanted:
        raise DohyoError("This recipe is for a study. Run it with `dohyo study`.")
    for section in ("task", "agent", "sizes"):
        if not isinstance(value := wanted.get(section, {}), Mapping):
            raise DohyoError(f"{section} is a section of settings, not {value!r}. Did you mean {section}.name?")
    sizes = wanted.pop("sizes", _SIZES)
    tuned = wanted.pop("tuned", [])
    for key in ("init_from", "pretrained_versions"):  # `train` has read them already.
        wanted.pop(key, None)
    chosen = _choose(sizes, wanted, parent) if stored is None else _recall(stored, wanted)
    for key, value in tuned:  # A value for this kind of machine, in `sizes`, prevails over one that the recipe tuned.
        name = key.removeprefix("agent.")
        if name not in _FROM_PARENT and name in chosen.get("agent", {}) and wanted.get("agent", {}).get(name) == value:
            del wanted["agent"][name]
    config = complete(Config.parse(merge(chosen, wanted)))
    names = [config.stage_task(stage)["name"] for stage in range(len(config.stages))]
    if parent is not None and parent.task["name"] in names:
        # Going back to an earlier task would make the policy forget what the parent has learned.
        config = config.model_copy(update={"stages": config.stages[names.index(parent.task["name"]) :]})
    resolve_engine(config.engine)  # This only checks the name. What `auto` stands for depends on the tasks' scenes.
    # The pusher can move only the built-in humanoid.
    if config.evaluation.opponent == PUSHER and has_robot(config.task):
        evaluation = config.evaluation.model_copy(update={"opponent": EvaluationSettings().opponent})
        config = config.model_copy(update={"evaluation": evaluation})
    return _plan_league(_plan_stages(config, stored))


def complete(config: Config) -> Config:
    """Checks the agent and every stage's task, and spells out all of their settings."""
    if "name" not in config.task:
        raise DohyoError("The recipe names no task. Set task.name.")
    task = task_settings(config.task).to_dict()
    agent = agent_settings({"name": "ppo"} | config.agent).to_dict()
    _check_exploiters_agent(agent, config.league.exploiters.agent)
    stages = []
    attention = agent.get("attention", 0)
    for index, stage in enumerate(config.stages):
        settings = task_settings(override_task(task, stage.task), f"stages.{index}.task").to_dict()
        for key in stage.agent.keys() & _SAME_IN_A_RUN - {"attention"}:
            raise DohyoError(f"All stages share agent.{key}, so set it there and not in stages.{index}.agent.")
        own_agent = agent_settings(merge(agent, stage.agent), f"stages.{index}.agent").to_dict()
        if attention not in (0, own_agent.get("attention", 0)):
            raise DohyoError(
                f"A stage can add attention but can't change its width, so stages.{index}.agent.attention must be"
                f" {attention}."
            )
        attention = own_agent.get("attention", 0)
        for number, changes in enumerate(stage.variants):
            task_settings(override_task(settings, changes), f"stages.{index}.variants.{number}")
        for name in stage.anneal:
            if name not in settings.get("rewards", stage.anneal):
                raise unknown(f"reward term in stages.{index}.anneal:", name, settings["rewards"])
        # A stage keeps only the settings that differ from the recipe's task, so a resume reports a change once.
        shared = override_task(task, {"name": settings["name"]})
        own = {key: value for key, value in settings.items() if value != shared.get(key)}
        stages.append(stage.model_copy(update={"task": own | {"name": settings["name"]}}))
    return config.model_copy(update={"task": task, "agent": agent, "stages": tuple(stages)})


def _check_exploiters_agent(agent: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    # An exploiter starts as a copy of the main agent, with its network, its noise and its optimiser's state.
    for key in changes.keys() & {*_SAME_IN_A_RUN, "optimizer", "initial_std"}:
        raise DohyoError(f"Exploiters share agent.{key}, so set it there and not in league.exploiters.agent.")
    agent_settings(merge(agent, changes), "league.exploiters.agent")


def plain(value: Any) -> Any:
    """Converts ConfigDicts to dicts and tuples to lists, at any depth."""
    if isinstance(value, ConfigDict | Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def _without_blanks(settings: Any, section: str = "") -> Any:
    """Drops the settings that are None. In the exploiters' overrides None is a value, as it is in a stage's."""
    if not isinstance(settings, Mapping) or section == "league.exploiters.agent.":
        return settings
    return {key: _without_blanks(value, f"{section}{key}.") for key, value in settings.items() if value is not None}


def _choose(sizes: Mapping[str, Any], wanted: Mapping[str, Any], parent: StoredPolicy | None) -> dict[str, Any]:
    for machine in set(sizes) - set(_SIZES):
        raise unknown("setting", machine, _SIZES, prefix="sizes.")
    chosen = sizes.get("cpu" if jax.default_backend() == "cpu" else "accelerator", {})
    if parent is not None:
        chosen = merge(chosen, {"agent": _inherited(parent.policy, chosen.get("agent", {}).get("hidden", ()))})
    return _for_agent(chosen, wanted.get("agent", {}).get("name", "ppo"))


def _inherited(parent: Policy, hidden: Any) -> dict[str, Any]:
    """The parent's network. It takes the machine's `hidden` layers instead of its own if it can be widened to them."""
    inherited = {key: getattr(parent, key) for key in _FROM_PARENT}
    widths = split_commas(hidden)
    can_widen = parent.architecture.can_grow and all(str(width).isdecimal() for width in widths)
    if can_widen and growing.can_widen(parent.hidden, [int(width) for width in widths]):
        inherited["hidden"] = hidden
    return inherited


def _recall(stored: Config, wanted: Mapping[str, Any]) -> dict[str, Any]:
    chosen = stored.to_dict()
    for section in ("task", "agent"):
        if wanted.get(section, {}).get("name", chosen[section]["name"]) != chosen[section]["name"]:
            del chosen[section]  # Its settings would be reported as unknown, which would hide the real conflict.
    if wanted.get("num_envs", stored.num_envs) != stored.num_envs:
        del chosen["league"]["groups"]  # An error about the groups would also hide it.
    return chosen


def _for_agent(choices: Mapping[str, Any], agent: str) -> dict[str, Any]:
    """Drops from `choices` the default agent settings that this agent doesn't have."""
    foreign = {*_SIZES["accelerator"]["agent"], *_FROM_PARENT} - set(agent_settings({"name": agent}).to_dict())
    return {**choices, "agent": {k: v for k, v in choices.get("agent", {}).items() if k not in foreign}}


def _plan_stages(config: Config, stored: Config | None) -> Config:
    """Fixes each stage's length, in whole iterations."""
    iterations = config.iterations(config.total_steps)
    shares = sum(stage.share for stage in config.stages)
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
    league = config.league
    worlds = config.num_envs
    devices = jax.device_count()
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
