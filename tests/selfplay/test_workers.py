"""A learner and workers, through a real `redis-server` on loopback."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading

import jax
import numpy as np
import pytest
import redis

import arena
from arena import DohyoError
from selfplay import Trainer, load_player, play, train
from selfplay.workers import wire
from selfplay.workers.broker import PASSWORD_VARIABLE, QUEUE, Broker
from selfplay.workers.learner import InterruptedWaitError, Learner
from selfplay.workers.worker import _Job, _read_plan
from tests import toys
from tests.helpers import TOYS, finish, free_port, last_checkpoint, launch, rows, wait_for
from tests.toys import BATCH

pytestmark = pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server isn't installed")
PASSWORD = "hunter2-sesame"


class Server:
    def __init__(self, directory):
        self.directory, self.port = directory, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"

    def start(self):
        settings = ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", PASSWORD, "--save", ""]
        self.process = subprocess.Popen(["redis-server", *settings], cwd=self.directory, stdout=subprocess.DEVNULL)
        wait_for(self.answers, self.process)

    def answers(self):
        with contextlib.suppress(redis.ConnectionError), redis.Redis.from_url(self.url, password=PASSWORD) as probe:
            return probe.ping()

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    server = Server(tmp_path)
    server.start()
    yield server
    server.stop()


def test_workers_teach_through_a_death_and_a_restart_of_redis(server, tmp_path):
    workers = [launch("worker", TOYS, f"--redis={server.url}", "--json") for _ in range(2)]
    both_seen = threading.Event()

    def meddle(row):
        if row["workers/count"] == 2:
            both_seen.set()
        elif not both_seen.is_set():
            threading.Event().wait(0.5)  # for the slower to start
        if row["step"] == 100 * BATCH:
            workers[0].kill()
        if row["step"] == 110 * BATCH:
            server.stop()
            threading.Timer(1, server.start).start()

    stages = [{"steps": 2 * BATCH, "task": {"name": "reach"}}, {}]
    recipe = toys.recipe(iterations=180, stages=stages, checkpoint_every=10**6)
    try:
        train(recipe, tmp_path / "run", hooks=[meddle], redis=server.url)
        out, err = finish(workers[1])
    finally:
        for worker in workers:
            worker.kill()
    assert both_seen.is_set()
    assert json.loads(out)["rollouts"] >= 4 * 75
    assert "Redis is back" in err
    assert PASSWORD not in out + err
    assert not any(PASSWORD.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert max(row["workers/lag"] for row in rows(tmp_path / "run")) <= 2
    assert last_checkpoint(tmp_path / "run").arrays["pool:results"].sum() > 0
    task = arena.make("duel")
    results = play(task, load_player(str(tmp_path / "run"), task), load_player("random", task), 400)
    assert results.report()["win_rate"] > 0.9
    # The run is an ordinary one, and goes on without Redis.
    assert train(recipe | {"total_steps": 182 * BATCH}, tmp_path / "run") == 182 * BATCH


def test_bad_rollouts_are_dropped_and_counted(server):
    trainer, broker = Trainer(toys.recipe("quiz", agent={"network": "gru"})), Broker(server.url)
    answers = iter([False, True])
    learner = Learner(trainer, broker, interrupted=lambda: next(answers, False))
    iterate, state = learner.compile(), jax.jit(trainer.init)(jax.random.PRNGKey(0))
    state = state.replace(iteration=state.iteration + 5)
    with pytest.raises(InterruptedWaitError):
        iterate(state)  # which posts the plan
    job = _Job(*broker.read("learner", "plan").values(), engine="native")
    assert job.catch_up(broker)
    sound = job.play("me")
    header, delivery = wire.read_header(sound), wire.unpack(sound, learner._like)

    def altered(**fields):
        rollout = delivery.rollout.replace(experience=delivery.rollout.experience.replace(**fields))
        return wire.pack(header, delivery.replace(rollout=rollout))

    experience = delivery.rollout.experience
    bad = {
        "stale": [wire.pack(header | change, delivery) for change in ({"at": 2}, {"at": 6}, {"learner": "last"})],
        "foreign": [wire.pack(header | {"config": "another"}, delivery)],
        "non_finite": [altered(reward=experience.reward * np.nan), altered(log_prob=experience.log_prob - np.inf)],
        "malformed": [
            b"",
            b"[]\n",
            b"\x80\x04N.",
            sound[:-1],
            sound[:-1] + b"?",
            altered(action=experience.action + 3),
        ],
    }
    for message in [*sum(bad.values(), []), wire.pack(header | {"at": 3}, delivery), sound, sound, sound]:  # noqa: RUF017
        broker.push(message, bound=100)
    state, metrics = iterate(state)
    assert {reason: metrics[f"workers/dropped/{reason}"] for reason in bad} == {k: len(v) for k, v in bad.items()}
    assert int(state.agent.observations.count) == BATCH
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))


def test_workers_are_told_the_version_of_the_controller_that_the_run_began_with(server):
    recipe = toys.recipe("soccer", control={"controller": "pretrained:strike", "table": "plays"})
    trainer, broker = Trainer(recipe), Broker(server.url)
    state = jax.tree.map(
        lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(trainer.init, jax.random.PRNGKey(0))
    )
    Learner(trainer, broker, lambda: False, versions={})._post(state, everything=True)
    assert _read_plan(broker.read("plan")["plan"])[2] == "pretrained:strike-v1"


def test_the_queue_is_bounded(server):
    broker = Broker(server.url)
    for number in range(10):
        broker.push(b"%d" % number, bound=3)
    assert broker._redis.lrange(QUEUE, 0, -1) == [b"7", b"8", b"9"]
    assert [broker.take_crowded_out(), broker.take_crowded_out()] == [7, 0]


def test_the_older_of_two_learners_stops(server):
    older, newer = Broker(server.url), Broker(server.url)
    for broker in (older, newer):
        assert not broker.holds_board()
        broker.post({})
    with pytest.raises(DohyoError, match="taken over"):
        older.holds_board()


def test_a_board_that_a_restart_brings_back_from_a_dump_is_posted_again(server):
    older, newer = Broker(server.url), Broker(server.url)
    for saved_by in (older, newer):
        saved_by.post({})
        saved_by._redis.save()
        newer.post({})
        assert newer.holds_board()
        server.stop()
        server.start()
        assert newer.read("learner")["learner"] == saved_by.token.encode()
        assert not newer.holds_board()


def test_a_learner_with_no_workers_still_stops_on_a_signal(server, finished):
    def signal_once_it_waits():
        wait_for(lambda: Broker(server.url).read("plan")["plan"])
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=signal_once_it_waits, daemon=True).start()
    with pytest.raises(KeyboardInterrupt, match=f"step {12 * BATCH}"):
        train(toys.get_config() | {"total_steps": 20 * BATCH}, finished, redis=server.url)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:{secret}@{host}",
        "redis://me:{secret}/#@{host}",
        "{host}?password={secret}",
        "{secret}@{host}",
        "{host}",
    ],
)
def test_a_password_that_is_wrong_or_in_the_url_is_refused_and_not_repeated(server, dohyo, monkeypatch, url):
    monkeypatch.setenv(PASSWORD_VARIABLE, "open-sesame")
    error = dohyo("worker", "--redis", url.format(secret=PASSWORD, host=f"127.0.0.1:{server.port}"), status=2)
    assert PASSWORD_VARIABLE in error
    assert "sesame" not in error
