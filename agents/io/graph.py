"""Builds the ONNX graph of a policy and of its controller."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from agents.networks import normaliser
from agents.policies.controller import Controller
from agents.policies.policy import Policy

_Weight = Callable[[str], str]
"""Maps an array's name in a policy file to the name of its tensor in the graph."""
_tensor = helper.make_tensor_value_info


class _Nodes(list[onnx.NodeProto]):
    def add(self, operator: str, *inputs: str | float | list[int], name: str | None = None, **attributes: Any) -> str:
        """Adds a node, and returns the name of its output. An input that is not a name becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.append(helper.make_node(operator, names, [name := name or f"{operator}_{len(self)}"], **attributes))
        return name

    def _constant(self, value: float | list[int]) -> str:
        array = np.array(value, np.float32 if isinstance(value, float) else np.int64)
        return self.add("Constant", value=numpy_helper.from_array(array))


class _NetworkGraph:
    """The `OnnxGraph` through which one network adds its nodes and finds its own weights."""

    def __init__(self, nodes: _Nodes, weight: _Weight) -> None:
        self._nodes = nodes
        self._weight = weight

    def add(self, operator: str, *inputs: str | float | list[int], **attributes: Any) -> str:
        return self._nodes.add(operator, *inputs, **attributes)

    def weight(self, path: str) -> str:
        return self._weight(path)

    def within(self, path: str) -> "_NetworkGraph":
        return _NetworkGraph(self._nodes, lambda name: self._weight(f"{path}/{name}"))


def build(policy: Policy, controller: Controller | None, arrays: dict[str, np.ndarray]) -> onnx.GraphProto:
    """Builds the graph. The weights keep the names that they have in a policy file."""
    nodes = _Nodes()
    per_action = ("batch", len(policy.actions))
    inputs = [_tensor("obs", TensorProto.FLOAT, ["batch", len(policy.features)])]
    if policy.entities:
        inputs.append(_tensor("entities", TensorProto.FLOAT, ["batch", "count", len(policy.entities)]))
        inputs.append(_tensor("mask", TensorProto.BOOL, ["batch", "count"]))
    per_memory = ("batch", policy.memory_size)
    if policy.memory_size:
        inputs.append(_tensor("memory", TensorProto.FLOAT, per_memory))
    values = _by_role(nodes, policy) if policy.roles else _network(nodes, policy, "obs", lambda name: name)
    head = nodes.add("Identity", values[0], name="logits" if policy.discrete else "mean")
    outputs = [_best(nodes, policy, head, "action"), _tensor(head, TensorProto.FLOAT, per_action)]
    if not policy.discrete:
        std = nodes.add("Exp", values[1], name="std")
        outputs.append(_tensor(std, TensorProto.FLOAT, per_action if policy.roles else per_action[1:]))
    if policy.memory_size:
        outputs.append(_tensor(nodes.add("Identity", values[2], name="next_memory"), TensorProto.FLOAT, per_memory))
    if controller is not None:
        inputs.append(_tensor("command", TensorProto.FLOAT, ["batch", len(controller.table.columns)]))
        command = "command"
        if controller.table.unit:
            command = nodes.add("Div", command, nodes.add("Max", nodes.add("ReduceL2", command, axes=[1]), 1e-6))
        known = nodes.add("Pad", nodes.add("Concat", "obs", command, axis=1), [0, 0, 0, 1])
        features = nodes.add("Gather", known, controller.sources(policy.features), axis=1)
        below, _ = _network(nodes, controller.policy, features, "controller/{}".format)
        outputs.append(_best(nodes, controller.policy, below, "controller_action"))
    weights = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    return helper.make_graph(nodes, "policy", inputs, outputs, weights)


def _best(nodes: _Nodes, policy: Policy, head: str, name: str) -> onnx.ValueInfoProto:
    if policy.discrete:
        return _tensor(nodes.add("ArgMax", head, name=name, axis=1, keepdims=0), TensorProto.INT64, ["batch"])
    return _tensor(nodes.add("Clip", head, -1.0, 1.0, name=name), TensorProto.FLOAT, ["batch", len(policy.actions)])


def _network(nodes: _Nodes, policy: Policy, features: str, weight: _Weight) -> list[str]:
    """Adds one network. It returns the names of its output, its log standard deviation and any new memory."""
    x = nodes.add("Div", nodes.add("Sub", features, weight("obs_mean")), weight("obs_std"))
    x = nodes.add("Clip", x, -normaliser.CLIP, normaliser.CLIP)
    graph = _NetworkGraph(nodes, weight).within("layers")
    network = policy.architecture
    if not policy.memory_size:
        return [network.to_onnx(graph, policy.shape, x), weight("log_std")]
    memory = network.remember_to_onnx(graph, policy.shape, "memory", x)
    return [network.to_onnx(graph, policy.shape, nodes.add("Concat", x, memory, axis=1)), weight("log_std"), memory]


def _by_role(nodes: _Nodes, policy: Policy) -> list[str]:
    """Like `_network`, but each row of the batch uses the network of the role that its observation shows."""

    def network(row: int) -> list[str]:
        return _network(nodes, policy, "obs", lambda name: nodes.add("Gather", name, row))

    chosen = network(0)
    for row, role in enumerate(policy.roles[1:], start=1):
        is_own = nodes.add("Greater", nodes.add("Gather", "obs", [policy.features.index(f"role.{role}")], axis=1), 0.5)
        chosen = [nodes.add("Where", is_own, *pair) for pair in zip(network(row), chosen, strict=True)]
    return chosen
