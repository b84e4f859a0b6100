"""The learners and their policies. They know tasks only through `arena.protocol`."""

from agents.agent import Agent, AgentSettings, Experience
from agents.policy import Policy
from agents.registry import AGENTS, SCRIPTED

__all__ = ["AGENTS", "SCRIPTED", "Agent", "AgentSettings", "Experience", "Policy"]
