"""Opens each stored format with Dohyo's own reader, and describes what it holds as JSON data."""

import hashlib
import json
from pathlib import Path

import jax
import numpy as np
import pytest

from agents.networks.attention import Entities
from agents.vla import Percept
from agents.vla.guide import Guide
from arena.motion import clip
from arena.tasks import task_settings
from dohyo_bot import Export
from selfplay.evaluation.replay import Replay
from selfplay.store import checkpoint
from selfplay.store.folder import RunFolder
from selfplay.store.logs import read_rows
from selfplay.store.players import load_trained
from selfplay.study import read_episodes
from selfplay.study.folder import StudyFolder


def digest(array):
    array = np.asarray(array)
    return f"{array.dtype}{list(array.shape)} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"


def digests(arrays):
    return jax.tree.map(digest, arrays)


def inputs(*shape):
    """Fixed numbers in [-1, 1] to feed a network."""
    return np.sin(np.arange(np.prod(shape))).reshape(shape).astype(np.float32)


def observation(features, entities):
    obs = {"state": inputs(2, len(features))}
    for place, name in enumerate(name for name in features if name.startswith("role.")):
        obs["state"][:, list(features).index(name)] = np.arange(2) == place
    if entities:
        obs |= {"entities": inputs(2, 3, len(entities)), "mask": np.ones((2, 3), bool)}
    return obs


def network(policy):
    obs = observation(policy.features, policy.entities)
    names = ("features", "actions", "roles", "entities", "discrete", "symmetric")
    described = {name: getattr(policy, name) for name in names}
    described |= {name: digests(getattr(policy, name)) for name in ("layers", "log_std", "obs_mean", "obs_std")}
    return described | {"action": policy.best(obs["state"], Entities.of(obs)).tolist()}


def policy(path):
    stored = load_trained(str(path))
    described = network(stored.policy) | {"step": stored.step, "task": task_settings(stored.task).to_dict()}
    if controller := stored.controller:
        about = {"table": controller.table.to_dict(), "repeat": controller.repeat}
        described["controller"] = network(controller.policy) | about
    return described


def export(path):
    """As Dohyo reads it, and as a bot does."""
    exported = Export(path)
    metadata = exported.metadata
    obs = observation(metadata["features"], metadata["entities"])
    played = {"action": exported.act(obs).tolist(), "nq": exported.scene().nq}
    if metadata.get("controller"):
        played["controller_action"] = exported.follow(obs, exported.act(obs)).tolist()
    return {"policy": policy(path), "bot": played, "metadata": metadata | {"starts": digest(metadata["starts"])}}


def run(path):
    folder = RunFolder(path)
    record = folder.read_record()
    about = {"config": record.config.to_dict(), "init_from": record.init_from, "platform": record.platform}
    return about | {"metrics": list(read_rows(folder.metrics)), "snapshots": sorted(folder.snapshots())}


def saved_state(path):
    saved = checkpoint.read(path.absolute())
    return {"step": saved.step, "wall_seconds": saved.wall_seconds, "arrays": digests(saved.arrays)}


def replay(path):
    loaded = Replay.load(path)
    return loaded._asdict() | {"frames": digests(loaded.frames._asdict())}


def clips(path):
    return [
        {name: getattr(each, name) for name in ("name", "fps", "loop", "weight")}
        | {"qpos": digest(each.qpos), "lengths": each.lengths.to_dict()}
        for each in clip.read(path)
    ]


def guide(path):
    loaded = Guide.load(path)
    images = (127 * (1 + inputs(2, *loaded.size[::-1], 3))).astype(np.uint8)
    state = dict(zip(loaded.features, inputs(len(loaded.features), 2), strict=True))
    decision = loaded.act(Percept(images, ["Go to the red target.", "Stop."], state))
    described = {name: getattr(loaded, name) for name in ("size", "vocabulary", "features", "moves")}
    return described | {"params": digests(loaded.params), "motor": decision.activations["motor"].tolist()}


def study(path):
    record = StudyFolder(path).read()
    episodes = [
        each._asdict() | {"steps": digests(each.steps), "decisions": digests(each.decisions)}
        for each in read_episodes(path)
    ]
    about = {"config": record.config.to_dict(), "fingerprint": record.fingerprint, "sees": record.sees}
    return about | {"phases": [each._asdict() for each in record.settings], "episodes": episodes}


READERS = {
    "runs/*": run,
    "runs/*/checkpoints/*": saved_state,
    "runs/*/*.npz": policy,
    "runs/*/snapshots/*": policy,
    "runs/*/seeds/*": policy,
    "runs/*/exploiters/*": policy,
    "runs/*/motions/*": clips,
    "sweep/*/seed_*": run,
    "policies/*": policy,
    "exports/*": export,
    "replays/*": replay,
    "clips/*": clips,
    "guides/*": guide,
    "studies/*": study,
}
"""The reader of the files that each pattern matches."""


def read_all(pattern):
    """The contents of the matching files in the current folder, by path."""
    found = {path.as_posix(): READERS[pattern](path) for path in sorted(Path().glob(pattern))}
    return json.loads(json.dumps(found))


def losses(old, new, place=""):
    """The places where `new` lacks something that `old` has, or has another value. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        missing = [f"{place}/{key} is gone" for key in old if key not in new]
        return missing + [loss for key in old if key in new for loss in losses(old[key], new[key], f"{place}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [loss for index, item in enumerate(old) for loss in losses(item, new[index], f"{place}/{index}")]
    # What a network computes differs in its last digits between machines.
    expected = pytest.approx(old, rel=1e-5, abs=1e-6) if isinstance(old, float) else old
    return [] if new == expected else [f"{place} was {old!r}, and is {new!r}"]
