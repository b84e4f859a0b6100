"""Loads and checks the parent: the policy that `init_from` names, and that training starts from."""

import logging

import jax
import numpy as np

import arena
from agents.io.storage import StoredPolicy
from agents.policies.controller import Controller
from agents.policies.growing import without_attention
from agents.policies.policy import Policy
from agents.policies.stacking import Stack
from arena.utils.errors import DohyoError
from selfplay.config import bodies
from selfplay.config.recipes import Recipe, plain, resolve
from selfplay.store.players import load_trained
from selfplay.store.shipped import is_shipped
from selfplay.utils.files import absolute

Trained = Policy | Stack
"""A trained policy that a program holds, with its controller if it has one."""
Parent = str | Trained
_log = logging.getLogger("dohyo")


def named_in(recipe: Recipe) -> Parent | None:
    """The recipe's `init_from`. It is None if that names a shipped policy and the recipe uses a robot."""
    if isinstance(given := recipe.get("init_from"), Trained):
        return given
    name = str(recipe.get("init_from") or "")
    task = plain(recipe).get("task")
    if is_shipped(name) and isinstance(task, dict) and bodies.robot_of(task).is_robot:
        _log.warning(
            "%s has another body, so this run starts from scratch. It would help to give --init_from a policy"
            " that walks with this robot.",
            name,
        )
        return None
    return name or None


def name_of(parent: Parent | None) -> str | None:
    return "the given policy" if isinstance(parent, Trained) else parent


def load(name: Parent, recipe: Recipe) -> StoredPolicy:
    """Loads the parent. A name of the form `A,B` gives one policy for each side."""
    if not isinstance(name, str):
        return _given(name, recipe)
    if name.count(",") != 1 or absolute(name.partition("@")[0]).exists():
        return _for_task(load_trained(name), recipe)
    pair = [load_trained(each.strip()) for each in name.split(",")]
    return bodies.one_for_each_side(pair, arena.make(engine="native", **resolve(recipe).stage_task(-1)))


def _for_task(parent: StoredPolicy, recipe: Recipe) -> StoredPolicy:
    """Takes away the parent's attention if the task shows no entities."""
    plain_policy = without_attention(parent.policy)
    if plain_policy is parent.policy or arena.make(engine="native", **resolve(recipe).stage_task(0)).spaces.entities:
        return parent
    _log.warning("The task shows no entities, so the run starts from the policy without its attention.")
    return parent._replace(policy=plain_policy)


def as_stored(player: Trained) -> StoredPolicy:
    """The policy and any controller. Nothing says which task it was trained in, so it skips no stage of a recipe."""
    policy, controller = (player.top, player.controller) if isinstance(player, Stack) else (player, None)
    if not isinstance(policy, Policy):
        raise DohyoError(
            f"This needs a trained Policy, and got a {type(policy).__name__}. `load_player` returns one for the name of"
            " a trained policy, if it is given no β or temperature."
        )
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(policy)):
        raise DohyoError("The given policy's weights aren't finite.")
    return StoredPolicy(jax.device_get(policy), {"name": ""}, 0, controller)


def has_weights_of(player: Trained, stored: StoredPolicy) -> bool:
    ours = jax.tree.leaves(as_stored(player).policy)
    theirs = jax.tree.leaves(stored.policy)
    return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))


def _given(player: Trained, recipe: Recipe) -> StoredPolicy:
    """A bare policy is taken to command the run's controller, if the run has one."""
    stored = as_stored(player)
    control = resolve(recipe, parent=stored).control
    if stored.controller is None and control.controller:
        return stored._replace(controller=control.build(load_trained(control.controller)))
    return stored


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
