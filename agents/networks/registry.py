"""The network architectures that `agent.network` can name."""

from agents.networks.gru import GRUNetwork
from agents.networks.mlp import MLPNetwork
from agents.networks.network import Network
from arena.utils.registry import Registry

NETWORKS: Registry[Network] = Registry("network", {"mlp": MLPNetwork(), "gru": GRUNetwork()})
