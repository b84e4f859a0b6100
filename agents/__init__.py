"""The learners and their policies. They know tasks only through `arena.protocol`."""

from agents.agent import Agent, AgentSettings, Experience
from agents.controller import Controller
from agents.policy import Policy
from agents.registry import AGENTS, SCRIPTED
from agents.stacking import Stacked

__all__ = ["AGENTS", "SCRIPTED", "Agent", "AgentSettings", "Controller", "Experience", "Policy", "Stacked"]
