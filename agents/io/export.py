"""Writes policies as ONNX files, which play without Dohyo, and reads them back."""

import json
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from agents.io import graph, storage
from agents.io.storage import StoredPolicy
from arena.utils import archives
from arena.utils.errors import DohyoError

FORMAT = 2
"""A recurrent policy's export has this format. Any other has format 1, so that earlier releases can still play it."""
_OPSET, _IR_VERSION = 13, 7  # These versions are old enough for most runtimes.


def encode(stored: StoredPolicy, extras: dict[str, Any]) -> bytes:
    """The ONNX file's bytes. Its metadata holds the policy's header and `extras`, with every value as JSON."""
    header, arrays = storage.take_apart(stored)
    model = helper.make_model(
        graph.build(stored.policy, stored.controller, arrays),
        producer_name="dohyo",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    metadata = header | extras | {"kind": "export", "format": 1}
    if stored.policy.memory_size:
        metadata |= {"format": FORMAT, "memory_size": stored.policy.memory_size}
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
