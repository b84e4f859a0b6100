"""The learners and their policies. They know tasks only through `arena.mdp.protocol`."""

from agents.policies.controller import Controller
from agents.policies.policy import Policy
from agents.policies.stacking import Stacked
from agents.registry import AGENTS, SCRIPTED
from agents.rl.agent import Agent, AgentSettings, Experience

__all__ = ["AGENTS", "SCRIPTED", "Agent", "AgentSettings", "Controller", "Experience", "Policy", "Stacked"]
