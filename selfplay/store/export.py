"""Exports a policy as ONNX, together with what its task says about the bodies and the scene."""

import arena
from agents import Policy
from agents.io import export
from agents.io.storage import StoredPolicy
from arena.mdp.export_data import features_of_bots
from arena.observations.selection import Entry, groups
from selfplay.store.players import showing_for


def encode(stored: StoredPolicy, task: arena.Task, motion: str | None = None) -> bytes:
    """The policy as ONNX, for playing `task`. `motion` replaces the name of the task's clips in the metadata."""
    settings = task.settings.to_dict() | ({"motion": motion} if motion else {})
    return export.encode(stored._replace(policy=_exported_policy(stored, task), task=settings), task.export_data())


def unknown_to_bots(stored: StoredPolicy, task: arena.HumanoidTask) -> list[str]:
    """The groups of features that the policy's export reads, and that a bot can't compute."""
    known = features_of_bots(task)
    sources = (Entry.parse(name, known).source for name in _exported_policy(stored, task).features)
    return list(groups(source for source in sources if source not in known))


def _exported_policy(stored: StoredPolicy, task: arena.Task) -> Policy:
    """A controller reads the same observation as the policy, and may find more of its features in this task."""
    if stored.controller is None:
        return stored.policy
    spaces = showing_for(task, stored.policy, stored.controller).spaces.merged()
    return stored.policy.adapt(stored.controller.spaces(spaces))
