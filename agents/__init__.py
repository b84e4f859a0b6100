"""The learning algorithms, and the policies that they train."""

from agents.networks.flax_network import FlaxNetwork
from agents.networks.network import Network, Shape
from agents.networks.registry import NETWORKS
from agents.policies.controller import Controller
from agents.policies.policy import Policy
from agents.policies.stacking import Stacked
from agents.registry import AGENTS, SCRIPTED
from agents.rl.agent import Agent, AgentSettings, Experience
from agents.rl.optimizers import OPTIMIZERS

__all__ = [
    "AGENTS",
    "NETWORKS",
    "OPTIMIZERS",
    "SCRIPTED",
    "Agent",
    "AgentSettings",
    "Controller",
    "Experience",
    "FlaxNetwork",
    "Network",
    "Policy",
    "Shape",
    "Stacked",
]
