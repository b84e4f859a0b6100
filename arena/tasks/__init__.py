"""The built-in tasks, by name, and the functions that build a task from its settings."""

from collections.abc import Mapping
from typing import Any

from arena.mdp import overlays
from arena.mdp.endings import ENDINGS
from arena.mdp.protocol import Task, TaskSettings
from arena.mdp.rewards import REWARDS
from arena.mdp.settings import HumanoidSettings
from arena.mdp.starts import STARTS
from arena.tasks.foreign import Brax, Playground
from arena.tasks.games.boxing.bout import Boxing
from arena.tasks.games.kicking import KickAndDefend
from arena.tasks.games.running import RunToGoal, YouShallNotPass
from arena.tasks.games.soccer.match import Soccer
from arena.tasks.games.soccer.strike import Strike
from arena.tasks.games.sumo import Sumo
from arena.tasks.imitation.imitation import ViewMotion
from arena.tasks.imitation.roaming import AMPTask, ASETask, Location
from arena.tasks.imitation.skills import Skills
from arena.tasks.imitation.tracking import DeepMimic
from arena.tasks.imitation.whole_body import Track
from arena.tasks.locomotion.errand import Errand
from arena.tasks.locomotion.getup import GetUp
from arena.tasks.locomotion.stand import Stand
from arena.tasks.locomotion.steer import Steer
from arena.tasks.locomotion.velocity import Velocity
from arena.tasks.locomotion.walk import Walk
from arena.utils.registry import Registry
from arena.utils.settings import merge

TASKS: Registry[type[Task]] = Registry(
    "task",
    {
        "stand": Stand,
        "walk": Walk,
        "getup": GetUp,
        "steer": Steer,
        "velocity": Velocity,
        "strike": Strike,
        "sumo": Sumo,
        "boxing": Boxing,
        "run_to_goal": RunToGoal,
        "you_shall_not_pass": YouShallNotPass,
        "kick_and_defend": KickAndDefend,
        "soccer": Soccer,
        "errand": Errand,
        "view_motion": ViewMotion,
        "deepmimic": DeepMimic,
        "track": Track,
        "amp": AMPTask,
        "ase": ASETask,
        "skills": Skills,
        "location": Location,
        "brax": Brax,
        "playground": Playground,
    },
)
REWARDS.include(TASKS)
ENDINGS.include(TASKS)
STARTS.include(TASKS)


def task_settings(settings: Mapping[str, Any], section: str = "task") -> TaskSettings:
    """Checks and completes the settings of the task that `settings["name"]` names."""
    task_class = TASKS[str(settings.get("name"))]
    parsed = task_class.Settings.parse(settings, section)
    task_class.check_settings(parsed)
    return parsed


def override_task(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a task's settings updated with `overrides`.

    If those name another task, only the settings of the bodies, the physics, the randomisation and the observations
    carry over.
    """
    if overrides.get("name", settings.get("name")) != settings.get("name"):
        settings = _carry_over(settings, TASKS[str(overrides["name"])].Settings)
    merged = merge(settings, overrides)
    name = str(merged.get("name"))
    if name in TASKS and issubclass(TASKS[name].Settings, HumanoidSettings):
        for key in overlays.KEYS:
            if settings.get(key) is not None and key in overrides:
                merged[key] = overlays.overlay(key, settings[key], overrides[key])
    return merged


def _carry_over(settings: Mapping[str, Any], to: type[TaskSettings]) -> dict[str, Any]:
    shared = {"body", "robot", "rival", "physics", "randomise"} & set(to.model_fields)
    kept = {key: value for key, value in settings.items() if key in shared}
    name = str(settings.get("name"))
    before = TASKS[name].Settings if name in TASKS else HumanoidSettings
    if issubclass(before, HumanoidSettings) and issubclass(to, HumanoidSettings):
        defaults = before.model_fields["observations"].get_default(call_default_factory=True)
        if observations := defaults.carry_over(settings.get("observations") or {}):
            kept["observations"] = observations
    return kept


def make(name: str, engine: str = "auto", max_worlds: int = 1024, **settings: Any) -> Task:
    """Builds a task. Keywords override its settings, and a dict overrides a part of a section.

    So `starts={"centre": 1}` adds to the task's starts, and `endings={"fall": False}` takes one ending away. A list
    replaces them all, as in `starts=["centre"]`, `rewards=["result=30", "push=10"]` or `endings=["fall", "clock"]`.

    `max_worlds` is the most worlds that one call will step. `auto` picks the engine by it, and `warp` sizes its
    contact buffer by it. Give 1 for a single world, which then starts at once on a CPU.
    """
    return TASKS[name](task_settings({**settings, "name": name}), engine, max_worlds)
