import io

import av
import numpy as np
import pytest
from PIL import Image

import arena
from selfplay import load_player, play
from selfplay.evaluation import video
from selfplay.evaluation.replay import Recorder, Replay
from tests.helpers import ROOT, TOYS, finish, launch

pytestmark = pytest.mark.xdist_group("video")


@pytest.fixture(scope="module")
def bouts(tmp_path_factory):
    """Two bouts of a third of a second, at the end of which the ring has shrunk."""
    task, path = (
        arena.make("sumo", engine="native", seconds=1 / 3, final_radius=0.9),
        tmp_path_factory.mktemp("r") / "b.npz",
    )
    play(task, load_player("still", task), episodes=2, watcher=(recorder := Recorder(task, 2)))
    recorder.replay(["A", "B"]).save(path)
    return path


def test_an_mp4_shows_both_teams_and_the_ring_as_it_shrinks(dohyo, bouts):
    assert dohyo("render", bouts, "--out=a b/c.MP4", "--first=1", "--size=161x120")["episodes"] == [1]
    with av.open("a b/c.MP4") as container:
        assert container.streams.video[0].average_rate == 30
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in container.decode()], int)
    assert frames.shape == (11 + 18, 120, 162, 3)
    red, green, blue = np.unstack(frames[:, 15:], axis=-1)
    reds, blues = np.nonzero(red[0] > 2.5 * green[0] + 20)[1], np.nonzero(blue[0] > 2 * red[0] + 40)[1]
    assert min(len(reds), len(blues)) > 50
    assert reds.mean() < 81 < blues.mean()
    sand = ((red > 170) & (green > 140) & (blue < 140)).sum(axis=(1, 2))
    assert 0 < sand[10] < sand[0] / 2


def test_a_gif_keeps_time_and_a_sheet_has_a_row_for_each_episode(bouts):
    replay = Replay.load(bouts)
    gif = Image.open(io.BytesIO(video.render(replay, [0], ".gif", (64, 48))))
    durations = [gif.seek(index) or gif.info["duration"] for index in range(gif.n_frames)]
    assert sum(durations) == 6 * 1000 / 15 + 600
    assert Image.open(io.BytesIO(video.render(replay, [0, 1], ".png", (64, 48)))).size == (6 * 64, 2 * 48)


def test_a_caption_is_wrapped_at_the_bottom_and_a_camera_changes_the_view(dohyo, bouts):
    def sheet(*flags):
        dohyo("render", bouts, "--out=stills.png", "--episodes=1", "--size=160x120", *flags)
        return np.asarray(Image.open("stills.png"))[:, :160]

    plain = sheet()
    changed = np.nonzero((sheet("--caption=100% of {this} <caption> needs more than one line") != plain).any(axis=2))
    assert 80 < changed[0].min() < changed[0].max() - 15
    assert 0 < changed[1].min() < changed[1].max() < 159
    assert (sheet("--camera=behind") != plain).mean() > 0.1


def test_without_gl_the_message_says_what_to_install_and_training_is_unaffected(dohyo, bouts, tmp_path, monkeypatch):
    for library in ("libOSMesa", "libEGL", "libGL", "libOpenGL", "libGLX"):
        for version in ("", *(f".{number}" for number in range(10))):
            (tmp_path / f"{library}.so{version}").symlink_to(bouts)  # found first, and no library
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    for name in ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert "apt-get install libosmesa6" in dohyo("render", bouts, status=2)
    assert not bouts.with_suffix(".mp4").exists()
    small = ("--config.task.name=stand", "--config.stages=[{}]", "--config.total_steps=1", "--config.report=True")
    finish(launch(TOYS, *small, "--config.task.seconds=0.1", "--workdir=run", environment={"MUJOCO_GL": "osmesa"}))
    assert "apt-get install libosmesa6" in (tmp_path / "run" / "report.html").read_text()


def test_what_can_t_be_rendered_is_explained(dohyo, bouts, tmp_path):
    arrays = dict(np.load(bouts))
    np.savez(tmp_path / "narrow.npz", **arrays | {"qpos": arrays["qpos"][:, :5]})
    np.savez(tmp_path / "later.npz", **arrays | {"header": '{"kind": "replay", "format": 2}'})
    (tmp_path / "cut.npz").write_bytes(bouts.read_bytes()[:999])
    for arguments, message in [
        (["narrow.npz"], "don't fit its scene"),
        (["later.npz"], "Upgrade"),
        (["cut.npz"], "damaged"),
        ([ROOT / "selfplay" / "store" / "pretrained" / "walk.npz"], "is a policy, not a replay"),
        ([bouts, "--out=x.avi"], ".mp4, .gif, .png"),
        ([bouts, "--camera=sideways"], "Choose from side, behind, top"),
        ([bouts, "--caption=" + "word " * 200], "Shorten it"),
        ([bouts, "--first=2"], "last episode"),
        ([bouts, "--size=9999x9"], "16 to 4,096"),
        ([bouts, "--size=99999x99999", "--out=x.gif"], "holds up to"),
    ]:
        assert message in dohyo("render", *arguments, status=2)
