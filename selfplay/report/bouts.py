"""Plays the bouts that a report needs: a tournament of snapshots, and videos of early and late ones."""

import collections
import dataclasses
import functools
import logging
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

import arena
from agents.io.storage import StoredPolicy
from agents.policies.beta import Sampling, label, temper
from agents.policies.policy import Player
from arena.engines import FEW_WORLDS
from arena.utils import trees
from arena.utils.errors import DohyoError
from selfplay.evaluation.episodes import play_pairings, worlds_for
from selfplay.evaluation.replay import Recorder
from selfplay.evaluation.tournament import tournament
from selfplay.report.runs import Run
from selfplay.store.folder import REGISTER_HINT
from selfplay.store.players import load_trained, seat, showing_for, spread_over
from selfplay.training.engines import engine_for_playing

_CLIP_SECONDS = 10
_CLIP_SIZE = (480, 270)  # pixels
_log = logging.getLogger("dohyo")


class Judging(NamedTuple):
    """The settings of a report's tournament."""

    snapshots: int = 8
    """The number of snapshots that play. Several runs share this number, and each gets at least two."""
    episodes: int = 16
    """The number of bouts between each pair of snapshots."""
    seed: int = 0
    engine: str = "auto"
    beta: Sampling = 1.0

    @property
    def sampling_label(self) -> str:
        return label(self.beta)


class Entrant(NamedTuple):
    run: str
    step: int
    player: Player


class Ladder(NamedTuple):
    task: str
    judging: Judging
    entrants: list[Entrant]
    figures: dict[str, Any]
    """The tournament's report, in the order of the entrants."""


class Clip(NamedTuple):
    run: str
    title: str
    mp4: bytes


@dataclasses.dataclass
class Findings:
    ladders: list[Ladder] = dataclasses.field(default_factory=list)
    clips: list[Clip] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    """Sentences that say what the report had to leave out, and why."""

    def note(self, text: str) -> None:
        _log.warning("%s", text)
        self.notes.append(text)


def judge(runs: Sequence[Run], judging: Judging, video: bool) -> Findings:
    """Plays the bouts. Runs with the same task and body meet in one tournament, with the first run's settings."""
    findings = Findings()
    fields = collections.defaultdict(list)
    for run in runs:
        try:
            latest = load_trained(str(run.folder.path))
            features = _usual_features(latest)
        except DohyoError as error:
            findings.note(f"{run.name} plays no part in the bouts: {error}")
            continue
        fields[latest.task["name"], features, _joints(latest)].append((run, latest))
    for (name, *_), field in fields.items():
        try:
            _judge_field(field, judging, video, findings)
        except DohyoError as error:
            findings.note(f"Nothing was played in {name!r}: {error} {REGISTER_HINT}")
    return findings


def _usual_features(stored: StoredPolicy) -> tuple[str, ...]:
    """The features of the policy's task before `task.observations` changed them, so that ablations meet."""
    settings = dict(stored.task)
    if settings.pop("observations", None) in (None, arena.ObservationSettings().to_dict()):
        return stored.policy.features
    return arena.make(engine="native", **settings).spaces.features


def _judge_field(field: list[tuple[Run, StoredPolicy]], judging: Judging, video: bool, findings: Findings) -> None:
    settings = field[0][1].task
    kind = arena.TASKS[settings["name"]]
    if len(set(kind.teams)) == 1 and not kind.has_scene:
        return  # There are no bouts to play, and there is nothing to draw.

    @functools.cache
    def make(engine: str, worlds: int) -> arena.Task:
        task = arena.make(engine=engine, max_worlds=worlds, **settings)
        return showing_for(task, [latest.policy for _, latest in field])

    task = make(judging.engine, FEW_WORLDS)  # For so few, `auto` picks `native`, so the clips compile no physics.
    count = max(2, judging.snapshots // len(field))
    careers = [
        _career(run, [*_snapshots(run, latest, count, findings), latest], task, judging.beta) for run, latest in field
    ]
    if task.is_game and len(entrants := [entrant for career in careers for entrant in career]) > 1:
        players = {str(index): entrant.player for index, entrant in enumerate(entrants)}
        engine = engine_for_playing(judging.engine, math.comb(len(players), 2) * judging.episodes)
        results = tournament(make(engine, worlds_for(10**6)), players, judging.episodes, judging.seed)
        figures = results.report(anchor=str(len(careers[0]) - 1))
        findings.ladders.append(Ladder(settings["name"], judging, entrants, figures))
    try:
        if video and task.has_scene:
            findings.clips += [clip for career in careers for clip in _clips(task, career, judging.seed)]
    except DohyoError as error:
        findings.note(f"There are no videos. {error}")


def _snapshots(run: Run, latest: StoredPolicy, count: int, findings: Findings) -> Iterator[StoredPolicy]:
    """Snapshots spread over the run's last stage, starting with the last policy of the stage before."""
    for name in spread_over(str(run.folder.path), count):
        try:
            if (stored := load_trained(name)).step < latest.step:
                yield stored
        except DohyoError as error:
            findings.note(f"A snapshot of {run.name} is left out: {error}")


def _career(run: Run, policies: list[StoredPolicy], task: arena.Task, beta: Sampling) -> list[Entrant]:
    """The entrants for those of a run's policies that fit the task."""
    return [
        Entrant(run.name, stored.step, temper(seat(run.name, stored, task), beta))
        for stored in policies
        if _joints(stored) == task.spaces.actions and set(stored.policy.features) <= set(task.spaces.shown)
    ]


def _joints(stored: StoredPolicy) -> tuple[str, ...]:
    return (stored.controller or stored).policy.actions


def _clips(task: arena.Task, career: list[Entrant], seed: int) -> list[Clip]:
    from selfplay.evaluation import video

    cast = {"early": career[0], "late": career[-1]}
    bouts = (
        [("early", "early"), *[("late", "early")] * task.is_game, ("late", "late")] if career[1:] else [("late",) * 2]
    )
    pairings = [(list(cast).index(a), list(cast).index(b)) for a, b in bouts]
    recorder = Recorder(task, len(bouts))
    list(play_pairings(task, [entrant.player for entrant in cast.values()], pairings, 1, seed, recorder))
    replay = recorder.replay()

    def film(number: int) -> Clip:
        sides = bouts[number][: 1 + task.is_game]
        rows = np.flatnonzero(replay.frames.episode == number)[: round(_CLIP_SECONDS / replay.dt) + 1]
        frames = trees.take(replay.frames, rows)._replace(episode=np.zeros_like(rows))
        alone = replay._replace(players=[f"step {cast[side].step:,}" for side in sides], frames=frames)
        return Clip(career[0].run, " against ".join(sides).capitalize(), video.render(alone, [0], ".mp4", _CLIP_SIZE))

    with ThreadPoolExecutor() as pool:  # Each camera is a process of its own.
        return list(pool.map(film, range(len(bouts))))
