"""Loads and checks the parent: the policy that `init_from` names, and that training starts from."""

import logging

import arena
from agents.io.storage import StoredPolicy
from agents.policies.controller import Controller
from arena.utils.errors import DohyoError
from selfplay.config import bodies
from selfplay.config.recipes import Recipe, plain, resolve
from selfplay.store.players import SHIPPED, load_trained
from selfplay.utils.files import absolute

_log = logging.getLogger("dohyo")


def named_in(recipe: Recipe) -> str | None:
    """The recipe's `init_from`. It is None if that names a shipped policy and the recipe uses a robot."""
    name = str(recipe.get("init_from") or "")
    task = plain(recipe).get("task")
    if name in SHIPPED and isinstance(task, dict) and bodies.robot_of(task).is_robot:
        _log.warning(
            "%s has another body, so this run starts from scratch. It would help to give --init_from a policy"
            " that walks with this robot.",
            name,
        )
        return None
    return name or None


def load(name: str, recipe: Recipe) -> StoredPolicy:
    """Loads the parent. A name of the form `A,B` gives one policy for each side."""
    if name.count(",") != 1 or absolute(name.partition("@")[0]).exists():
        return load_trained(name)
    pair = [load_trained(each.strip()) for each in name.split(",")]
    return bodies.one_for_each_side(pair, arena.make(engine="native", **resolve(recipe).stage_task(-1)))


def check_controllers(parent: str, old: Controller | None, new: Controller | None) -> None:
    """Refuses a parent that commands a controller when the new policy doesn't, and the reverse."""
    if old and not new:
        raise DohyoError(
            f"{parent} commands a controller, so a run that starts from it must name one in control.controller."
        )
    if new and not old:
        raise DohyoError(
            f"The run would start from {parent}, which has no controller. Leave out control.controller, or start from"
            " scratch with --config.init_from=''."
        )
    if old and new and not old.is_same(new):
        _log.warning("%s was trained with another controller, table or repeat than this run has.", parent)
