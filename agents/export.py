"""Policies as ONNX files, which play without Dohyo, and which Dohyo reads back."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from agents import normaliser, storage
from agents.networks import layer_name
from agents.storage import StoredPolicy
from arena import archives
from arena.errors import DohyoError

FORMAT = 1
_OPSET, _IR_VERSION = 13, 7  # old enough for most runtimes


def encode(stored: StoredPolicy, extras: dict[str, Any]) -> bytes:
    """`extras` join the policy's header in the metadata, where every value is JSON."""
    header, arrays = storage.take_apart(stored)
    model = helper.make_model(
        _graph(stored, arrays),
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
        return storage.put_together({key: json.loads(entries[key]) for key in storage.DESCRIPTION}, arrays)


def _graph(stored: StoredPolicy, arrays: dict[str, np.ndarray]) -> onnx.GraphProto:
    """The weights keep the names that they have in a policy file."""
    policy, node = stored.policy, helper.make_node
    nodes: list[onnx.NodeProto] = []

    def bound(name: str, limit: float) -> list[str]:
        values = {f"{name}_low": -limit, f"{name}_high": limit}
        nodes.extend(node("Constant", [], [key], value_float=value) for key, value in values.items())
        return list(values)

    nodes += [node("Sub", ["obs", "obs_mean"], ["centred"]), node("Div", ["centred", "obs_std"], ["scaled"])]
    nodes.append(node("Clip", ["scaled", *bound("input", normaliser.CLIP)], ["input_0"]))
    head = "logits" if policy.discrete else "mean"
    for index in range(len(policy.layers)):
        inputs = [f"input_{index}", *(f"layers/{layer_name(index)}/{part}" for part in ("kernel", "bias"))]
        if index == len(policy.hidden):
            nodes.append(node("Gemm", inputs, [head]))
        else:
            nodes += [node("Gemm", inputs, [f"sum_{index}"]), node("Elu", [f"sum_{index}"], [f"input_{index + 1}"])]
    tensor, per_action = helper.make_tensor_value_info, ("batch", len(policy.actions))
    if policy.discrete:
        nodes.append(node("ArgMax", [head], ["action"], axis=1, keepdims=0))
        outputs = [tensor("action", TensorProto.INT64, ["batch"]), tensor(head, TensorProto.FLOAT, per_action)]
    else:
        nodes.append(node("Clip", [head, *bound("action", 1.0)], ["action"]))
        nodes.append(node("Exp", ["log_std"], ["std"]))
        shapes = {"action": per_action, head: per_action, "std": per_action[1:]}
        outputs = [tensor(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    observation = tensor("obs", TensorProto.FLOAT, ["batch", len(policy.features)])
    weights = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    return helper.make_graph(nodes, "policy", [observation], outputs, weights)
