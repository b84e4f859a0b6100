"""`gs://` through the real `epath` and `gcsfs`, against an emulator on loopback."""

import shutil

import fsspec.config
import pytest
from gcp_storage_emulator.server import create_server

from arena import DohyoError
from selfplay import train
from selfplay.store import checkpoints
from selfplay.store.players import load_trained
from selfplay.utils.files import absolute, children
from tests import toys
from tests.helpers import assert_same, assert_same_run, free_port, last_checkpoint, stop_at
from tests.toys import BATCH

pytestmark = pytest.mark.xdist_group("bucket")


@pytest.fixture(scope="module")
def emulator():
    port = free_port()
    server = create_server("127.0.0.1", port, in_memory=True, default_bucket="runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        patch.setitem(fsspec.config.conf, "gcs", {"token": "anon"})
        server.start()
        yield
        server.stop()


@pytest.fixture
def url(emulator, request):
    return f"gs://runs/{request.node.originalname}"


def test_a_run_in_a_bucket_survives_a_stop_a_cut_upload_and_damage(url, unbroken, tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        train(toys.get_config(), url, hooks=[stop_at(5)])

    def cut_off(path, content, write=checkpoints.write_whole):
        if str(path).endswith(f"/{10 * BATCH}/dohyo.json"):
            raise SystemExit
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write_whole", cut_off)
        patch.setattr(checkpoints.Checkpoints, "_sweep", lambda self: None)
        with pytest.raises(SystemExit):
            train(toys.get_config(), url)
    stored = absolute(url) / "checkpoints"
    assert (stored / str(10 * BATCH)).exists()
    (stored / str(8 * BATCH) / "_METADATA").write_bytes(b"{}")
    assert train(toys.get_config(), url + "/") == 12 * BATCH

    assert sorted(path.name[:12] for path in children(stored)) == ["2048", "2048.damaged", "2560", "3072"]
    assert_same(load_trained(f"{url}@50%").policy, load_trained(f"{unbroken}@50%").policy)
    checkpoints._download(absolute(url), tmp_path / "copy")
    assert_same_run(tmp_path / "copy", unbroken)
    assert len(list((tmp_path / "copy" / "tensorboard").iterdir())) >= 1


def test_the_newest_trainer_takes_a_bucket_s_run_and_the_older_stops(url):
    def start_another(row):
        if row["step"] == 3 * BATCH:
            train(toys.get_config(), url)

    with pytest.raises(DohyoError, match="taken over"):
        train(toys.get_config(), url, hooks=[start_another])
    assert load_trained(url).step == 12 * BATCH


def test_so_it_does_on_a_drive_whose_locks_other_machines_can_t_see(finished):
    def start_elsewhere(row):
        shutil.copy(finished / "config.json", finished / ".owner")

    with pytest.raises(DohyoError, match="taken over"):
        train(toys.get_config() | {"total_steps": 16 * BATCH}, finished, hooks=[start_elsewhere])
    assert last_checkpoint(finished).step == 12 * BATCH


@pytest.mark.parametrize(
    ("workdir", "message"), [("gs://absent/run", "no such bucket"), ("gs://", "gs://BUCKET"), ("s3://a/b", "not at s3")]
)
def test_a_bad_url_is_explained(emulator, workdir, message):
    with pytest.raises(DohyoError, match=message):
        train(toys.get_config(), workdir)


def test_an_output_in_a_bucket_replaces_only_its_own_kind(dohyo, url):
    (absolute(url) / "config.json").write_text('{"format": 1, "config": {}}')
    (absolute(url) / "notes.npz").write_text("My notes")
    for _ in range(2):
        dohyo("motion", "generated:walk", f"--out={url}/walk.npz")
    assert "isn't an imported clip" in dohyo("motion", "generated:walk", f"--out={url}/notes.npz", status=2)
    assert "belongs to the run" in dohyo("motion", "generated:walk", f"--out={url}/motions/0.npz", status=2)
