"""What takes a real process: kills, signals, locks, full disks and other numbers of devices."""

import json
import shutil
import signal

import numpy as np
import pytest

import selfplay
from tests import toys
from tests.helpers import TOYS, assert_same_run, finish, last_checkpoint, launch, python, rows, wait_for
from tests.toys import BATCH

DIE = """
import os, pathlib, signal, sys
import selfplay
from tests import toys

workdir, marker = sys.argv[1:]

def die_on(event, arguments):
    if event in ("os.rename", "shutil.rmtree") and marker in f"{event} {arguments[0]}":
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die_on)
selfplay.train(toys.get_config(), workdir)
"""


def test_kill_9_at_the_worst_moments_loses_nothing(unbroken, tmp_path):
    moments = [
        ".config.json.partial",  # before the run exists
        f"{4 * BATCH}.draft-tmp.orbax",  # within Orbax, in the save that ends a stage
        f"{6 * BATCH}.draft-tmp/.dohyo",  # between Orbax's part of a save and ours
        f".{8 * BATCH}.npz.partial",  # in a snapshot
        f"{2 * BATCH}.expired-tmp",  # in the removal of an old checkpoint, before the new one's policy is written
    ]
    for moment in moments:
        finish(python("-c", DIE, tmp_path, moment), status=-signal.SIGKILL)
    selfplay.train(toys.get_config(), tmp_path)
    assert_same_run(tmp_path, unbroken)
    assert not [*tmp_path.rglob("*tmp*"), *tmp_path.rglob("*.partial")]


def test_a_second_process_is_refused_and_sigterm_saves(tmp_path):
    endless = (TOYS, f"--workdir={tmp_path}", "--config.total_steps=1e9", "--config.checkpoint_every=1e9", "--json")
    first = launch(*endless)
    try:
        wait_for((tmp_path / "snapshots").exists, first)
        with pytest.raises(ValueError, match="Another process is working"):
            selfplay.train(toys.get_config(), tmp_path)
    finally:
        first.terminate()
    result = json.loads(finish(first, status=128 + signal.SIGTERM)[0])
    assert result["step"] == last_checkpoint(tmp_path).step == rows(tmp_path)[-1]["step"]


def test_a_second_start_takes_its_programs_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("JAX_LOG_COMPILES", "1")
    flags = (TOYS, f"--config.total_steps={BATCH}", "--config.stages=[{}]")
    logs = [finish(launch(*flags, f"--workdir={tmp_path / name}"))[1] for name in "ab"]
    assert ["cache hit for 'jit_update'" in log for log in logs] == [False, True]


def test_a_reader_that_has_gone_causes_no_traceback(unbroken, tmp_path):
    process = launch(TOYS, "export", unbroken, f"--out={tmp_path / 'a.onnx'}", environment={"PYTHONUNBUFFERED": ""})
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 128 + signal.SIGPIPE)


FILL = """
import resource, signal, sys
from selfplay.cli.main import run

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
sys.exit(run(sys.argv[1:]))
"""


def test_a_full_disk_stops_the_run_and_the_last_checkpoint_still_opens(finished):
    # A limit on the size of files stands in for a full disk. Only checkpoints exceed it.
    _, err = finish(python("-c", FILL, TOYS, f"--workdir={finished}", f"--config.total_steps={16 * BATCH}"), status=2)
    assert f"checkpoints/{14 * BATCH}: File too large" in err
    assert "Traceback" not in err
    assert last_checkpoint(finished).step == 12 * BATCH


def test_a_run_saved_on_2_devices_resumes_on_1_and_on_4(tmp_path):
    # With one minibatch, shuffling doesn't matter, so every number of devices must take the same steps.
    flags = (TOYS, "--config.agent.minibatch_size=10000")
    assert "2 x cpu" in finish(launch(*flags, f"--workdir={tmp_path / '1'}", devices=2))[1]
    shutil.copytree(tmp_path / "1", tmp_path / "4")
    for devices in (1, 4):
        longer = launch(
            *flags, f"--workdir={tmp_path / str(devices)}", f"--config.total_steps={15 * BATCH}", devices=devices
        )
        assert f"{devices} x cpu" in finish(longer)[1]
    one, four = last_checkpoint(tmp_path / "1"), last_checkpoint(tmp_path / "4")
    assert one.step == four.step == 15 * BATCH
    for name, array in one.arrays.items():
        np.testing.assert_allclose(four.arrays[name], array, rtol=1e-3, atol=1e-4, err_msg=name)


REPLICAS = """
import jax, numpy as np, selfplay
from tests import toys

for recipe, iterations in ((toys.recipe("sumo"), 2), (toys.recipe("duel", 100), 100)):
    trainer = selfplay.Trainer(recipe)
    state = jax.device_put(jax.jit(trainer.init)(jax.random.PRNGKey(0)), trainer.shardings)
    iterate = jax.jit(trainer.iterate)
    for _ in range(iterations):
        state, _ = jax.block_until_ready(iterate(state))
    for leaf in jax.tree.leaves((state.agent, state.pool)):
        assert len(leaf.addressable_shards) == 4
        assert all(np.array_equal(shard.data, leaf.addressable_shards[0].data) for shard in leaf.addressable_shards)
for engine in ("mjx", "simd"):
    sharded = selfplay.Trainer(toys.recipe("sumo", engine=engine))
    traced = jax.jit(sharded.iterate).trace(jax.eval_shape(sharded.init, jax.random.PRNGKey(0)))
    assert "all_reduce" in traced.lower(lowering_platforms=("tpu",)).as_text()
opponent = selfplay.load_player("random", trainer.task)
print(selfplay.play(trainer.task, jax.device_get(trainer.policy(state)), opponent, 400).report()["win_rate"])
"""


def test_on_4_devices_replicas_stay_identical_and_the_toy_game_is_learned():
    assert float(finish(python("-c", REPLICAS, devices=4))[0]) > 0.9
