"""Real processes on loopback."""

import json
import signal
import time

import numpy as np
import pytest

from arena import DohyoError
from selfplay import train
from selfplay.store.folder import RunFolder
from selfplay.utils import hosts
from tests.helpers import TOYS, finish, free_port, last_checkpoint, launch, rows, stop_at, wait_for
from tests.toys import BATCH

# With one minibatch, shuffling doesn't matter, so every number of devices must take the same steps.
FLAGS = (TOYS, "--config.agent.minibatch_size=10000", "--json")
STATED_SECONDS = 60
SRUN = {"SLURM_NTASKS": "4", "SLURM_STEP_NODELIST": "a[1-4]"}


def by_hand(index, address):
    return {"JAX_COORDINATOR_ADDRESS": address, "JAX_NUM_PROCESSES": "2", "JAX_PROCESS_ID": str(index)}


def by_slurm(index, address):
    job = {"JOB_ID": "1", "STEP_NODELIST": "127.0.0.1", "NTASKS": "2", "PROCID": str(index), "LOCALID": "0"}
    return {f"SLURM_{name}": value for name, value in job.items()} | {"JAX_COORDINATOR_PORT": address.split(":")[1]}


@pytest.fixture
def two_hosts():
    started = []

    def start(*arguments, naming=by_hand):
        address = f"127.0.0.1:{free_port()}"
        for index in range(2):
            environment = naming(index, address) | {"JAX_COORDINATOR_BIND_ADDRESS": address}
            started.append(launch(*FLAGS, *arguments, devices=2, environment=environment))
        return started[-2:]

    yield start
    for process in started:
        process.kill()


def test_two_hosts_train_as_one_does_and_both_save(two_hosts, tmp_path):
    outputs = [finish(process) for process in two_hosts(f"--workdir={tmp_path / 'two'}", naming=by_slurm)]
    assert [json.loads(out)["step"] for out, _ in outputs] == [12 * BATCH] * 2
    assert "4 x cpu of 2 hosts" in outputs[0][1]
    written = tmp_path / "two" / "checkpoints" / str(12 * BATCH)
    assert all(list((written / f"ocdbt.process_{index}" / "d").iterdir()) for index in range(2))
    train(RunFolder(tmp_path / "two").read_record().config.to_dict(), tmp_path / "one")
    assert len(rows(tmp_path / "two")) == 12
    two = last_checkpoint(tmp_path / "two").arrays
    for name, array in last_checkpoint(tmp_path / "one").arrays.items():
        np.testing.assert_allclose(two[name], array, rtol=1e-2, atol=1e-3, err_msg=name)


def test_both_hosts_save_when_a_hook_raises_on_the_first(two_hosts, tmp_path):
    errors = [finish(process, status=2)[1] for process in two_hosts(f"--workdir={tmp_path}", "--hook=math:sqrt")]
    assert all(f"saved at step {BATCH}" in error for error in errors)
    assert last_checkpoint(tmp_path).step == BATCH


def test_a_host_outlives_no_other_and_the_run_resumes_on_any_devices(two_hosts, tmp_path):
    endless = (f"--workdir={tmp_path}", "--config.total_steps=1e8", f"--config.checkpoint_every={20 * BATCH}")
    endless += ("--config.stages=[{}]", f"--config.league.snapshot_every={20 * BATCH}")
    step = 0
    for victim, ending in [(1, signal.SIGKILL), (0, signal.SIGKILL), (1, signal.SIGTERM)]:
        processes = two_hosts(*endless)
        later = tmp_path / "checkpoints" / str((step // (20 * BATCH) + 1) * 20 * BATCH)
        wait_for(later.exists, *processes)
        processes[victim].send_signal(ending)
        began, outputs = time.monotonic(), [process.communicate(timeout=2 * STATED_SECONDS) for process in processes]
        assert time.monotonic() - began < STATED_SECONDS
        assert all(process.returncode for process in processes)
        assert not step or f"Resuming from step {step:,}" in outputs[0][1]
        step = last_checkpoint(tmp_path).step
        if ending == signal.SIGTERM:  # to one host, and all save at the same step
            assert {json.loads(out)["step"] for out, _ in outputs} == {step}
    with pytest.raises(KeyboardInterrupt):  # on one host and one device
        train(RunFolder(tmp_path).read_record().config.to_dict(), tmp_path, hooks=[stop_at(step // BATCH + 2)])
    assert [row["step"] for row in rows(tmp_path)] == list(range(BATCH, step + 3 * BATCH, BATCH))


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, None),
        ({"SLURM_NTASKS": "4"}, None),  # a batch script, outside srun
        ({"SLURM_NTASKS": "1", "SLURM_STEP_NODELIST": "a"}, None),
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NODELIST": "a[1-4]"}, {"cluster_detection_method": "slurm"}),
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NODELIST": "a[1-4]", "JAX_NUM_PROCESSES": "1"}, None),
        (SRUN | {"CUDA_VISIBLE_DEVICES": "3"}, {"cluster_detection_method": "slurm", "local_device_ids": [0]}),
        (SRUN | {"CUDA_VISIBLE_DEVICES": "0,1"}, {"cluster_detection_method": "slurm"}),
        (SRUN | {"CUDA_VISIBLE_DEVICES": "3", "JAX_LOCAL_DEVICE_IDS": "0"}, {"cluster_detection_method": "slurm"}),
        ({"TPU_WORKER_HOSTNAMES": "localhost"}, None),
        ({"TPU_WORKER_HOSTNAMES": "a,b"}, {}),
    ],
)
def test_clusters_are_told_from_single_machines(environment, expected):
    assert hosts.find_cluster(environment | {"TPU_SKIP_MDS_QUERY": "1"}) == expected


def test_hosts_that_are_half_named_are_refused():
    with pytest.raises(DohyoError, match="JAX_PROCESS_ID"):
        hosts.find_cluster({"JAX_NUM_PROCESSES": "2"})
