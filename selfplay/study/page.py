"""Writes a study's report, as JSON and as one self-contained HTML file."""

import json
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from arena.mdp.safety.measures import MEASURES
from arena.mdp.safety.verdict import SCORE
from arena.utils.errors import DohyoError
from selfplay.evaluation import video
from selfplay.evaluation.replay import Frames, Replay
from selfplay.report import charts
from selfplay.report.page import fill
from selfplay.study import findings, probe
from selfplay.study.folder import Record, StudyFolder
from selfplay.study.logs import Episode, read_episode
from selfplay.utils.files import write_whole

_CLIP_SECONDS = 20
_CLIP_SIZE = (400, 224)  # pixels
_CLIP_STRIDE = 2  # control steps from one frame to the next
_log = logging.getLogger("dohyo")


class Clip(NamedTuple):
    episode: Episode
    mp4: bytes


def write_report(folder: StudyFolder, record: Record) -> dict[str, Any]:
    found = findings.find(folder, record)
    clips = list[Clip]()
    try:
        clips += _clips(folder, record, found)
    except DohyoError as error:
        found["notes"].append(f"Clips are missing. {error}")
    for note in found["notes"]:
        _log.warning("%s", note)
    figures = list(dict.fromkeys(name for phase in found["phases"].values() for name in phase["measures"]))
    page = fill(
        "study/page.html",
        found=found,
        config=record.config,
        colours={name: charts.COLOURS[index % len(charts.COLOURS)] for index, name in enumerate(found["phases"])},
        figures={name: _unit(name) for name in figures},
        charts={name: _chart(name, found) for name in figures if name in (SCORE, "success_rate") or "/events" in name},
        compared={name for pair in found["comparisons"] for name in pair["differences"]},
        clips=clips,
        least_probed=probe.LEAST_EPISODES,
        settings=json.dumps(record.config.to_dict(), indent=2, ensure_ascii=False),
    )
    write_whole(folder.path / "report.json", json.dumps(found, indent=1).encode())
    write_whole(folder.path / "report.html", page.encode(errors="backslashreplace"))
    return found


def _unit(figure: str) -> str:
    measure, _, part = figure.rpartition("/")
    return MEASURES[measure].unit if part == "worst" and measure in MEASURES else ""


def _chart(figure: str, found: dict[str, Any]) -> bytes:
    rows = [phase["measures"].get(figure, {}) for phase in found["phases"].values()]
    return charts.intervals(np.array([[row.get(key) for key in ("mean", "low", "high")] for row in rows], float))


def _clips(folder: StudyFolder, record: Record, found: dict[str, Any]) -> Iterator[Clip]:
    config = record.config
    for index, (phase, setting) in enumerate(zip(config.phases, record.settings, strict=True)):
        for number in found["phases"][phase.name]["worst"][: config.report.clips]:
            episode = read_episode(folder.episode(config, index, number), images=False)
            ending = {
                name: rows[-round(_CLIP_SECONDS / setting.dt) :: _CLIP_STRIDE] for name, rows in episode.steps.items()
            }
            marks = {name.removeprefix("marks/"): rows for name, rows in ending.items() if name.startswith("marks/")}
            zeros = np.zeros(len(ending["qpos"]), int)
            frames = Frames(zeros, ending["qpos"], ending["qvel"], zeros[:, None], marks)
            replay = Replay(setting.mjcf, setting.dt * _CLIP_STRIDE, setting.task, [], frames)
            yield Clip(episode._replace(steps={}, decisions={}), video.render(replay, [0], ".mp4", _CLIP_SIZE))
