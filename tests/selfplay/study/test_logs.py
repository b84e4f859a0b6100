import numpy as np
import pytest

from arena import DohyoError
from selfplay.study import logs, read_episodes
from selfplay.study.config import LogSettings
from tests.helpers import ROOT, assert_same

FORMATS = pytest.mark.parametrize("kind", ["hdf5", "jsonl"])
ABOUT = ("watched\n“ü”", 7, "Go to <b>red</b>.", False, {"safety_score": 0.1 + 0.2})
STEPS = {"qpos": np.arange(30, dtype="f").reshape(10, 3) / 7, "safety/fall/violated": np.arange(10) > 8}
PICTURES = np.broadcast_to(np.arange(0, 240, 10, dtype=np.uint8)[:, None], (3, 16, 24, 3))
DECISIONS = {"activations/top": np.ones((3, 2), "f"), "image": PICTURES, "step": np.int32([0, 4, 8])}


def begin(folder, **settings):
    path = logs.episode_path(folder, 0, 7, LogSettings(**settings))
    writer = logs.EpisodeWriter(path, LogSettings(**settings))
    for stream, columns in {"steps": STEPS, "decisions": DECISIONS}.items():
        for row in zip(*columns.values(), strict=True):
            writer.add(stream, dict(zip(columns, row, strict=True)))
    return path, writer


def assert_whole(path):
    (episode,) = read_episodes(path)
    assert episode[:5] == ABOUT
    assert_same((episode.steps, episode.decisions), (STEPS, DECISIONS))
    assert [rows.dtype for rows in episode.steps.values()] == [np.float32, bool]


@FORMATS
@pytest.mark.parametrize(("buffer_size", "compression"), [(1, "png"), (4, "none"), (99, "png")])
def test_an_episode_reads_back_exactly_and_only_once_it_is_whole(tmp_path, kind, buffer_size, compression):
    begin(tmp_path, format=kind, buffer_size=1)  # an attempt that was killed
    path, writer = begin(tmp_path, format=kind, buffer_size=buffer_size, compression=compression)
    assert [logs.is_episode(file) for file in path.parent.iterdir()] == [False] * (buffer_size < 99)
    writer.finish(*ABOUT)
    assert list(path.parent.iterdir()) == [path]
    assert_whole(path)
    assert "image" not in next(read_episodes(path, images=False)).decisions


def test_a_small_buffer_costs_no_room(tmp_path):
    sizes = set()
    for buffer_size in (1, 99):
        path, writer = begin(tmp_path, buffer_size=buffer_size)
        writer.finish(*ABOUT)
        sizes.add(path.stat().st_size)
    assert len(sizes) == 1


def test_jpeg_is_close(tmp_path):
    path, writer = begin(tmp_path, compression="jpeg")
    writer.finish(*ABOUT)
    assert 0 < np.abs(next(read_episodes(path)).decisions["image"].astype(int) - PICTURES).max() < 8


@pytest.mark.parametrize("suffix", [".h5", ".jsonl"])
def test_format_1_opens(suffix):
    assert_whole(ROOT / "tests" / "data" / f"episode_format_1{suffix}")


@FORMATS
def test_damage_and_later_formats_are_named(tmp_path, kind, monkeypatch):
    path, writer = begin(tmp_path, format=kind)
    with monkeypatch.context() as patch:
        patch.setattr(logs, "FORMAT", 2)
        writer.finish(*ABOUT)
    with pytest.raises(DohyoError, match=r"format 2.*Upgrade"):
        next(read_episodes(path))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(DohyoError, match="damaged"):
        next(read_episodes(path))
