"""The agents and the scripted policies that a config or a command can name."""

from collections.abc import Mapping
from typing import Any

from agents.imitation.add import ADD
from agents.imitation.amp import AMP
from agents.imitation.ase import ASE
from agents.imitation.cloned_ppo import ClonedPPO
from agents.policies.policy import Player
from agents.policies.scripted import Random, Still
from agents.rl.agent import Agent, AgentSettings
from agents.rl.awr import AWR
from agents.rl.ppo import PPO
from arena.utils.errors import DohyoError
from arena.utils.registry import Registry

AGENTS: Registry[type[Agent]] = Registry(
    "agent", {"ppo": PPO, "awr": AWR, "add": ADD, "amp": AMP, "ase": ASE, "bc_ppo": ClonedPPO}
)
SCRIPTED: Registry[Player] = Registry("scripted policy", {"random": Random(), "still": Still()})


def agent_settings(settings: Mapping[str, Any], section: str = "agent") -> AgentSettings:
    """Checks and completes the settings of the agent that `settings["name"]` names."""
    name = str(settings.get("name"))
    if name in SCRIPTED:
        raise DohyoError(f"The agent {name!r} needs no training. Play it with `test {name}` or `match {name} ...`.")
    return AGENTS[name].Settings.parse(settings, section)
