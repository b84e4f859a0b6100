"""Records a release: its interface, a tiny file of each stored format, and what those files hold.

Run it once for a release, in a checkout of that release, as `python -m tests.released.record`. It writes into the
folder that `commands.RELEASE` names, and refuses to overwrite a record.
"""

import contextlib
import hashlib
import json
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import selfplay
from agents.io import storage
from agents.vla.guide import Guide
from agents.vla.interface import ROWS
from selfplay.adapters import wandb
from selfplay.store.folder import RunFolder

from . import commands, contents, interface
from .commands import RELEASE, dohyo

ROBOT = """
<mujoco>
  <worldbody>
    <body name="trunk" pos="0 0 0.5">
      <freejoint/>
      <geom size="0.1"/>
      <body name="leg">
        <joint name="hip" axis="0 1 0" range="-45 45"/>
        <geom name="foot" type="capsule" fromto="-0.1 0 -0.3 0.1 0 -0.3" size="0.03"/>
      </body>
    </body>
  </worldbody>
  <actuator><position joint="hip" kp="20" forcerange="-8 8"/></actuator>
</mujoco>
"""


def describe_interface():
    names = interface.public_names()
    shipped = sorted(Path(selfplay.__file__).parent.rglob("pretrained/*.npz"))
    return {
        "members": {name: interface.members(name) for name in names},
        "signatures": {key: value for name in names for key, value in interface.signatures(name).items()},
        "commands": interface.command_lines(),
        "config_keys": interface.config_keys(),
        "recipes": {name: sorted(selfplay.shipped_config(name)) for name in interface.recipes()},
        "gymnasium_ids": interface.gymnasium_ids(),
        "shipped": {path.stem: hashlib.sha256(path.read_bytes()).hexdigest() for path in shipped},
    }


def write_policy(name, task, **task_settings):
    """An untrained policy. Its weights are all made random, so that a reader that mixes them up acts differently."""
    config = selfplay.default_config(task)
    config.num_envs, config.agent.hidden = 4, (4,)
    config.task.update(task_settings)
    trainer = selfplay.Trainer(config)
    policy = trainer.agent.policy(trainer.agent.init(jax.random.PRNGKey(0)))
    random = np.random.default_rng(0)
    layers = jax.tree.map(lambda leaf: random.integers(-4, 5, leaf.shape).astype(np.float32) / 32, policy.layers)
    Path("policies", f"{name}.npz").write_bytes(storage.encode(trainer.store(policy.replace(layers=layers), step=7)))


def write_guide():
    guide = Guide({}, (16, 16), ("go", "red", "stop"), ("height",), ROWS[:3])
    # Rounded weights compress well.
    params = jax.tree.map(lambda leaf: np.round(np.asarray(leaf) * 4) / 4 + 0, guide.first_params(jax.random.key(0)))
    Path("guides/tiny.npz").write_bytes(Guide(**vars(guide) | {"params": params}).encode())


def write_files():
    for folder in ("policies", "guides"):
        Path(folder).mkdir()
    dohyo(commands.DEFAULT_RECIPE, commands.STOPPED)
    dohyo("motion generated:walk --end=0.2 --out=clips/one.npz")
    dohyo("motion generated:walk --end=0.1 --mirror --out=other.npz")
    Path("set.yaml").write_text("motions:\n- {file: clips/one.npz, weight: 1}\n- {file: other.npz, weight: 3}\n")
    dohyo("motion set.yaml --out=clips/set.npz")
    Path("robot.xml").write_text(ROBOT)
    write_policy("robot", "stand", robot={"mjcf": "robot.xml", "root": "trunk", "feet": ["foot"]})
    write_policy("roles", "kick_and_defend")
    write_policy("strike", "strike")
    write_guide()
    for source in ("other.npz", "set.yaml", "robot.xml"):  # What was made from them must open without them.
        Path(source).unlink()
    for workdir, command in (commands.RUNS | commands.STUDIES).items():
        dohyo(f"{command} --workdir={workdir}")
    wandb._identity(RunFolder("runs/ppo"))
    dohyo(commands.SWEEP)
    for source in ("runs/arena", "runs/soccer_plays", "policies/roles.npz", "policies/robot.npz"):
        dohyo(f"export {source} --out=exports/{Path(source).stem}.onnx")
    dohyo("match runs/arena still --episodes=2 --config.task.seconds=0.1 --save=replays/match.npz")
    dohyo("test runs/deepmimic --episodes=2 --config.task.motion=clips/one.npz --save=replays/tracking.npz")
    for page in Path().rglob("*.html"):  # They are large, and Dohyo never reads them.
        page.unlink()
    remove_full_paths()


def remove_full_paths():
    """Orbax notes where it saved each checkpoint. This shortens that path, and updates the note's checksum."""
    for note in Path().rglob("commit_success.txt"):
        note.write_text(note.read_text().replace(f"{Path.cwd()}/", ""))
        manifest = json.loads(note.with_name("dohyo.json").read_text())
        manifest["crc32"][note.name] = zlib.crc32(note.read_bytes())
        note.with_name("dohyo.json").write_text(json.dumps(manifest))


def write_archive(folder, path):
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            archive.write(file, file.relative_to(folder))


def write_json(sections, path):
    """With a line for each entry of each section."""
    blocks = []
    for name, entries in sections.items():
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        blocks.append(f' "{name}": {{\n{lines}\n }}')
    with path.open("x") as file:
        file.write("{\n" + ",\n".join(blocks) + "\n}\n")


def main():
    described = describe_interface()  # before the toy tasks are registered
    # TensorBoard puts the host's name in its files' names.
    with tempfile.TemporaryDirectory() as scratch, mock.patch("socket.gethostname", return_value="host"):
        files = Path(scratch, "files")
        files.mkdir()
        with contextlib.chdir(files):
            write_files()
            held = {pattern: contents.read_all(pattern) for pattern in contents.READERS}
        with contextlib.chdir(shutil.copytree(files, Path(scratch, "copy"))):
            printed = {name: dohyo(command) for name, command in commands.REPORTING.items()}
            described["json_keys"] = {name: sorted(commands.key_paths(each)) for name, each in printed.items()}
            dohyo(commands.DEFAULT_RECIPE, commands.STOPPED)
            held["resumed"] = contents.run(Path("runs/arena"))
        (files / "contents.json").write_text(json.dumps(held))
        write_archive(files, RELEASE / "files.zip")
    write_json(described, RELEASE / "interface.json")


if __name__ == "__main__":
    main()
