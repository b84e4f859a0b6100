"""Exports a robot's policy in the layout that the deployment code of BeyondMimic and of mjlab reads.

The graph takes `obs` and gives `actions`, which are offsets from the default pose. A tracker's also takes `time_step`,
and gives that frame of its reference motion. Lists in the metadata are separated by commas.
"""

import json
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from agents.io import export
from agents.io.storage import StoredPolicy
from arena.mdp.protocol import Task
from arena.observations import deployment
from arena.observations.selection import Entry
from arena.tasks.imitation.whole_body import Track
from arena.tasks.locomotion.velocity import Velocity
from arena.utils.errors import DohyoError

_INNER = "policy/"  # the prefix of the tensors of Dohyo's own graph
_USUAL_RATE = 50  # Hz
_log = logging.getLogger("dohyo")
_node = helper.make_node


def encode(stored: StoredPolicy, task: Task, run_path: str) -> bytes:
    """The ONNX file's bytes. `run_path` names the policy."""
    if not isinstance(task, Track | Velocity):
        raise DohyoError(
            f"The format beyondmimic is for the tasks track and velocity, not {task.settings.name}. Leave --format out."
        )
    _check(stored, task)
    entries = [Entry.parse(name)._replace(clean=False) for name in stored.policy.features]
    lengths = _history_lengths([*entries, Entry("command" if isinstance(task, Track) else "gait_phase")])
    data = task.export_data()
    observed = deployment.lay_out(task.observer.catalogue.sources, lengths)
    model = onnx.compose.add_prefix(onnx.load_model_from_string(export.encode(stored, {})), _INNER)
    graph = model.graph
    layers = list(graph.node)
    del graph.input[:], graph.output[:], graph.node[:], model.metadata_props[:]
    graph.input.append(_row("obs", len(observed)))
    graph.output.append(_row("actions", len(data["joints"])))
    _gather(graph, f"{_INNER}obs", [observed.index(entry) for entry in entries])
    graph.node.extend(layers)
    if isinstance(task, Track):
        _add_tracking_offsets(graph, data, observed)
        _add_reference(graph, data["tracking"]["reference"])
    else:
        _add_stepping_offsets(graph, data, observed)
    _add_actions(graph, data)
    helper.set_model_props(model, _metadata(task, data, lengths) | {"run_path": run_path})
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


def _check(stored: StoredPolicy, task: Track | Velocity) -> None:
    policy = stored.policy
    if stored.controller or policy.memory_size or policy.roles or not task.joint_layout.table("gain").all():
        raise DohyoError(
            "The format beyondmimic is for a feed-forward policy that sets the targets of position servos itself."
            " Leave --format out."
        )
    if isinstance(task, Track) and len(task.clips) > 1:
        raise DohyoError(
            f"The format beyondmimic holds one clip, and the task has {len(task.clips)}."
            " Choose one with --config.task.motion=FILE."
        )
    if task.joint_layout.robot_models[0].turn is not None:
        raise DohyoError("Dohyo had to turn this robot's root to face +X, so its sensors' axes are not the real ones.")
    if (rate := task.settings.physics.control_rate) != _USUAL_RATE:
        _log.warning("The policy runs at %g Hz, which this format doesn't state. Set your controller to it.", rate)


def _history_lengths(entries: Iterable[Entry]) -> dict[str, int]:
    """The number of steps that the policy reads of each term, in its own order."""
    lengths: dict[str, int] = {}
    for entry in entries:
        if (term := deployment.term_of(entry.source)) not in deployment.TERMS:
            raise DohyoError(
                f"The policy observes {term}, which deployment code can't give it. Train it with only these in"
                f" task.observations.actor: {', '.join(deployment.TERMS)}."
            )
        lengths[term] = max(lengths.get(term, 1), entry.age + 1)
    return lengths


def _row(name: str, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, *shape])


def _constant(graph: onnx.GraphProto, name: str, values: Any, dtype: type = np.float32) -> str:
    graph.initializer.append(numpy_helper.from_array(np.array(values, dtype), name))
    return name


def _gather(graph: onnx.GraphProto, name: str, columns: list[int]) -> None:
    """Adds a tensor that holds those columns of `obs`."""
    graph.node.append(_node("Gather", ["obs", _constant(graph, f"{name}/columns", columns, np.int64)], [name], axis=1))


def _add_tracking_offsets(graph: onnx.GraphProto, data: Mapping[str, Any], observed: list[Entry]) -> None:
    """Adds `offsets`: how far from the default pose the command in `obs` puts a tracker's targets."""
    for name in ("joint_pos", "joint_vel"):
        columns = [observed.index(Entry(f"command.{name}.{joint}")) for joint in data["joints"]]
        _gather(graph, f"command/{name}", columns)
    graph.node.extend(
        [
            _node("Mul", ["command/joint_vel", _constant(graph, "lead", data["tracking"]["lead"])], ["ahead"]),
            _node("Add", ["command/joint_pos", "ahead"], ["neutral_targets"]),
            _node("Sub", ["neutral_targets", _constant(graph, "default_joint_pos", data["stance"])], ["offsets"]),
        ]
    )


def _add_stepping_offsets(graph: onnx.GraphProto, data: Mapping[str, Any], observed: list[Entry]) -> None:
    """Adds `offsets` for a walker, whose targets lift the feet in turn by the gait's clock."""
    _gather(graph, "sine", [observed.index(Entry("gait_phase.sin"))])
    graph.node.extend(
        [
            _node("Mul", ["sine", _constant(graph, "sides", [1, -1])], ["sines"]),
            _node("Relu", ["sines"], ["swings"]),
            _node("MatMul", ["swings", _constant(graph, "lifts", data["lifts"])], ["offsets"]),
        ]
    )


def _add_actions(graph: onnx.GraphProto, data: Mapping[str, Any]) -> None:
    """Adds the output `actions`: the `offsets` and the policy's corrections together.

    BeyondMimic's controller runs the graph on an observation of zeros when it resets. The actions are then zeros, which
    is what a policy has as its last action on its first step.
    """
    graph.node.extend(
        [
            _node("Div", ["offsets", _constant(graph, "action_scale", data["action_scale"])], ["neutral_actions"]),
            _node("Add", ["neutral_actions", f"{_INNER}action"], ["corrected_actions"]),
            _node("ReduceL1", ["obs"], ["obs_norm"]),
            _node("Sign", ["obs_norm"], ["is_observed"]),
            _node("Mul", ["corrected_actions", "is_observed"], ["actions"]),
        ]
    )


def _add_reference(graph: onnx.GraphProto, reference: Mapping[str, Any]) -> None:
    """Adds the outputs that give the reference's frame at `time_step`. Past its end, they give the last frame."""
    bounds = _constant(graph, "first_frame", 0), _constant(graph, "last_frame", len(reference["joint_pos"]) - 1)
    graph.input.append(_row("time_step", 1))
    graph.node.extend(
        [
            _node("Clip", ["time_step", *bounds], ["time_in_clip"]),
            _node("Reshape", ["time_in_clip", _constant(graph, "one_row", [1], np.int64)], ["times"]),
            _node("Cast", ["times"], ["frame"], to=TensorProto.INT64),
        ]
    )
    for name, frames in reference.items():
        graph.node.append(_node("Gather", [_constant(graph, f"reference/{name}", frames), "frame"], [name]))
        graph.output.append(_row(name, *np.shape(frames[0])))


def _metadata(task: Track | Velocity, data: Mapping[str, Any], lengths: Mapping[str, int]) -> dict[str, str]:
    lists = {
        "joint_names": data["joints"],
        "joint_stiffness": data["gains"],
        "joint_damping": data["damping"],
        "default_joint_pos": data["stance"],
        "action_scale": [joint.action_scale for joint in task.joint_layout.joints],
        "observation_names": list(lengths),
        "observation_history_lengths": list(lengths.values()),
        "command_names": ["motion" if isinstance(task, Track) else "twist"],
    }
    # The entries that are JSON are Dohyo's own. They are for its bot, and deployment code ignores them.
    rules = task.settings.model_dump(mode="json", exclude={"robot", "body", "motion"})
    own = {"kind": deployment.KIND, "format": deployment.FORMAT, "task": rules, "torque_limits": data["torque_limits"]}
    if tracking := data.get("tracking"):
        lists |= {"anchor_body_name": [tracking["anchor"]], "body_names": tracking["bodies"]}
        own |= {"extremities": tracking["extremities"], "time_step_total": len(tracking["reference"]["joint_pos"])}
    return {key: _with_commas(items) for key, items in lists.items()} | {key: json.dumps(own[key]) for key in own}


def _with_commas(items: Iterable[str | float]) -> str:
    texts = [f"{item:.6f}" if isinstance(item, float) else str(item) for item in items]
    for text in texts:
        if "," in text:
            raise DohyoError(f"The format beyondmimic can't hold the name {text!r}, since it has a comma. Rename it.")
    return ",".join(texts)
