"""Policies as ONNX files, which play without Dohyo, and which Dohyo reads back."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from agents import normaliser, storage
from agents.networks import layer_name
from agents.policy import Policy
from agents.storage import StoredPolicy
from arena import archives
from arena.errors import DohyoError

FORMAT = 1
_OPSET, _IR_VERSION = 13, 7  # old enough for most runtimes


def encode(stored: StoredPolicy, extras: dict[str, Any]) -> bytes:
    """`extras` join the policy's header in the metadata, where every value is JSON."""
    header, arrays = storage.take_apart(stored)
    model = helper.make_model(
        _graph(stored.policy, arrays),
        producer_name="dohyo",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    metadata = header | extras | {"kind": "export", "format": FORMAT}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


def load(path: Path) -> StoredPolicy:
    with archives.explaining_damage(path, "export", DecodeError):
        with path.open("rb") as file:
            if file.seek(0, 2) > storage.MAX_BYTES:
                raise DohyoError(f"{path} is over {storage.MAX_BYTES >> 20:,} MiB, the limit for a policy.")
            file.seek(0)
            model = onnx.load_model_from_string(file.read())
        entries = {entry.key: entry.value for entry in model.metadata_props}
        header = {key: json.loads(entries[key]) for key in ("kind", "format")}
        archives.check_header(path, header, "export", FORMAT)
        if any(tensor.data_location == TensorProto.EXTERNAL for tensor in model.graph.initializer):
            raise ValueError("its weights are in other files")
        arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        return storage.put_together(
            {key: json.loads(entries[key]) for key in storage.DESCRIPTION if key in entries}, arrays
        )


class _Nodes(list[onnx.NodeProto]):
    def add(self, operator: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        """The name of the node's output."""
        self.append(helper.make_node(operator, inputs, [name := name or f"{operator}_{len(self)}"], **attributes))
        return name

    def clip(self, value: str, limit: float, name: str | None = None) -> str:
        return self.add("Clip", value, *(self.add("Constant", value_float=end) for end in (-limit, limit)), name=name)


def _graph(policy: Policy, arrays: dict[str, np.ndarray]) -> onnx.GraphProto:
    """The weights keep the names that they have in a policy file."""
    nodes, tensor, per_action = _Nodes(), helper.make_tensor_value_info, ("batch", len(policy.actions))
    values = _by_role(nodes, policy) if policy.roles else _network(nodes, policy, weight=str)
    head = nodes.add("Identity", values[0], name="logits" if policy.discrete else "mean")
    if policy.discrete:
        nodes.add("ArgMax", head, name="action", axis=1, keepdims=0)
        outputs = [tensor("action", TensorProto.INT64, ["batch"]), tensor(head, TensorProto.FLOAT, per_action)]
    else:
        nodes.clip(head, 1.0, name="action")
        nodes.add("Exp", values[1], name="std")
        shapes = {"action": per_action, head: per_action, "std": per_action if policy.roles else per_action[1:]}
        outputs = [tensor(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    observation = tensor("obs", TensorProto.FLOAT, ["batch", len(policy.features)])
    weights = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    return helper.make_graph(nodes, "policy", [observation], outputs, weights)


def _network(nodes: _Nodes, policy: Policy, weight: Callable[[str], str]) -> list[str]:
    """The last layer's output, and the log of the deviation. `weight` finds an array by its name in a policy file."""
    x = nodes.clip(nodes.add("Div", nodes.add("Sub", "obs", weight("obs_mean")), weight("obs_std")), normaliser.CLIP)
    for index in range(len(policy.layers)):
        x = nodes.add("Elu", x) if index else x
        x = nodes.add("Gemm", x, *(weight(f"layers/{layer_name(index)}/{part}") for part in ("kernel", "bias")))
    return [x, weight("log_std")]


def _by_role(nodes: _Nodes, policy: Policy) -> list[str]:
    """As `_network`, with each row from the network of the role that it shows."""

    def network(row: int) -> list[str]:
        return _network(nodes, policy, lambda name: nodes.add("Gather", name, nodes.add("Constant", value_int=row)))

    chosen = network(0)
    for row, role in enumerate(policy.roles[1:], start=1):
        column = nodes.add("Constant", value_ints=[policy.features.index(f"role.{role}")])
        is_own = nodes.add(
            "Greater", nodes.add("Gather", "obs", column, axis=1), nodes.add("Constant", value_float=0.5)
        )
        chosen = [nodes.add("Where", is_own, *pair) for pair in zip(network(row), chosen, strict=True)]
    return chosen
