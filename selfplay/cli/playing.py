"""The commands that play frozen policies. Each takes the parsed options, and its docstring is its help."""

import dataclasses
import functools
import logging
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import arena
from agents import SCRIPTED
from agents.policies.beta import Sampling, label, temper
from agents.policies.policy import Player
from arena.utils.errors import DohyoError
from selfplay.cli import outputs, overrides
from selfplay.cli.evaluation_config import choose_evaluation_config, sampling_for
from selfplay.cli.reports import Report, table, to_csv
from selfplay.config import bodies
from selfplay.evaluation import ratings, robustness
from selfplay.evaluation import tournament as round_robin
from selfplay.evaluation.episodes import Results, play, worlds_for
from selfplay.evaluation.poses import judge_for
from selfplay.evaluation.replay import Recorder
from selfplay.evaluation.soccer import TeamStatistics
from selfplay.store.players import load_trained, seat, spread_over
from selfplay.training.engines import engine_for_playing
from selfplay.utils.files import write_whole

Entrant = tuple[str, Sampling]
"""A policy's name, and the β or the temperature at which it plays."""
_MOST_VALUES = 50
_log = logging.getLogger("dohyo")


def test(options: Namespace) -> Report:
    """Runs a policy in its task. In a game, the policy plays against itself."""
    if options.sweep or options.plot:
        return _sweep(options)
    figures = _play(options, [options.player], needs_game=False).report()
    return Report(figures, table(list(figures.items()), left=2))


def match(options: Namespace) -> Report:
    """Plays A against B, swapping sides, and reports A's results."""
    results = _play(options, [options.player, options.opponent], needs_game=True)
    figures, endings = results.report(), results.endings()
    low, high = map(float, ratings.wilson(figures["wins"], figures["num_eps"]))
    score = "{wins} wins, {losses} losses, {draws} draws".format(**figures)
    parts = [f"{options.player} against {options.opponent}: {score}\nWin rate: {low:.1%} to {high:.1%} (95% interval)"]
    if endings["wins"]:
        parts.append(table([["ended by", *endings["wins"]], *([name, *by.values()] for name, by in endings.items())]))
    parts.append(table([item for item in figures.items() if not item[0].startswith("ended_by/")], left=2))
    return Report(figures | {"interval": [low, high], "endings": endings}, "\n\n".join(parts))


def tournament(options: Namespace) -> Report:
    """Plays every policy against every other, and rates them."""
    csv = outputs.check("--csv", options.csv, outputs.STANDINGS) if options.csv else None
    entrants, anchor = _entrants(options)
    round_robin.check_field(len(names := list(entrants)))
    pairs = len(names) * (len(names) - 1) // 2
    task, players, seed, _ = _set_up(
        options, list(entrants.values()), True, pairs * options.episodes, may_keep_sides=False
    )
    _log.info("%d policies: %s bouts of %s.", len(names), f"{pairs * options.episodes:,}", task.settings.name)
    figures = round_robin.tournament(task, dict(zip(names, players, strict=True)), options.episodes, seed).report(
        anchor
    )
    _warn_of_broken(figures["broken"])
    report = Report(figures, _standings(figures))
    if csv is None:
        return report
    rows = [[*player.values(), *row] for player, row in zip(figures["players"], figures["scores"], strict=True)]
    return _writing(report, csv, to_csv([[*figures["players"][0], *names], *rows]))


def _sweep(options: Namespace) -> Report:
    """Tests the policy at each value of `--sweep`, from the same starts."""
    if not options.sweep or options.save:
        raise DohyoError("--plot draws a sweep, such as --sweep=mass=0.8,1,1.2, and a sweep has no replay to --save.")
    name, values = overrides.axis("--sweep", options.sweep)
    key = name if name.startswith("task.") else f"task.randomise.{name.removeprefix('randomise.')}"
    plot = outputs.check("--plot", options.plot, *outputs.PLOTS) if options.plot else None
    if len(values) > _MOST_VALUES:
        raise DohyoError(f"--sweep takes up to {_MOST_VALUES} values, not {len(values):,}.")
    points = [Namespace(**vars(options) | {"overrides": options.overrides | {key: value}}) for value in values]
    trained = {} if options.player in SCRIPTED else {options.player: load_trained(options.player)}
    for point in points:  # All values are checked before any is played.
        choose_evaluation_config(point, trained, needs_game=False)
    played = [_play(point, [options.player], needs_game=False) for point in tqdm(points, desc=key, leave=False)]
    found = [robustness.estimates(results) for results in played]
    curves, rows = robustness.curves(values, found), list(zip(values, played, found, strict=True))
    figures = {
        "key": key,
        "points": [
            {"value": value, **results.report(), **{k: e[0] for k, e in own.items()}}
            | {"intervals": {k: e[1:] for k, e in own.items()}}
            for value, results, own in rows
        ],
    }
    cells = [
        [value, *("{:.3g} ({:.3g} to {:.3g})".format(*own[k]) if own else "broken" for k in curves)]
        for value, _, own in rows
    ]
    report = Report(figures, table([[name, *curves], *cells]))
    if plot is None or not curves:
        return report
    from selfplay.report import charts

    return _writing(report, plot, charts.responses(name, curves, plot.suffix[1:].lower()))


def _writing(report: Report, path: Path, content: bytes) -> Report:
    """Writes an output file. If that fails, the results are still printed, since playing took a while."""
    try:
        write_whole(path, content)
    except DohyoError as error:
        _log.error("error: %s", error)
        return report._replace(status=2)
    return report


def _entrants(options: Namespace) -> tuple[dict[str, Entrant], str | None]:
    """Returns the entrants by the names that the table shows, and the anchor's name."""
    samplings = sampling_for(options, len(options.players))
    sample_alike = len(set(samplings)) == 1
    entrants: dict[str, Entrant] = {}
    latest: dict[str, str] = {}
    for given, sampling in zip(options.players, samplings, strict=True):
        for name in spread_over(given, options.snapshots):
            shown = name if sample_alike else f"{name} {label(sampling)}"
            entrants[shown] = (name, sampling)
            latest[given] = shown
    if (anchor := latest.get(options.anchor, options.anchor)) is not None:
        entrants.setdefault(anchor, (anchor, samplings[0] if sample_alike else 1.0))
    return entrants, anchor


def _standings(figures: dict[str, Any]) -> str:
    players, scores = figures["players"], figures["scores"]
    order = sorted(range(len(players)), key=lambda index: -players[index]["rating"])
    ranking: list[list[Any]] = [["", "", "Elo", "95%", "won", "drew", "lost", "Nash weight", "Nash score"]]
    matrix: list[list[Any]] = [["", *range(1, len(order) + 1)]]
    for place, row in enumerate(order, start=1):
        player = players[row]
        elo = [f"{player['rating']:.0f}", f"±{player['high'] - player['rating']:.0f}"]
        nash = [f"{player[key]:.2f}" for key in ("nash_weight", "nash_score")]
        ranking.append([place, player["name"], *elo, player["wins"], player["draws"], player["losses"], *nash])
        matrix.append([place, *("." if row == column else f"{100 * scores[row][column]:.0f}" for column in order)])
    cyclic = f"Cyclicity {figures['cyclicity']:.2f}. Triples in which each beats the next: {figures['cycles']}."
    return "\n\n".join([table(ranking, left=2), f"Each row's score against each column, %\n{table(matrix)}", cyclic])


def _play(options: Namespace, names: list[str], needs_game: bool) -> Results:
    out = outputs.check("--save", options.save, outputs.REPLAY) if options.save else None
    entrants = list(zip(names, sampling_for(options, len(names)), strict=True))
    task, (player, *opponents), seed, swap = _set_up(options, entrants, needs_game, options.episodes, len(names) == 2)
    if out is not None:  # The files that the task reads weren't known at the first check.
        outputs.check("--save", out, outputs.REPLAY, inputs=outputs.read_by(task.settings.to_dict()))
    recorder = Recorder(task, options.episodes) if out else None
    judge = judge_for(task)
    statistics = TeamStatistics.of(task)
    watchers = [watcher for watcher in (recorder, judge, statistics) if watcher is not None]

    def watch(numbers: np.ndarray, before: arena.State, after: arena.State) -> None:
        for watcher in watchers:
            watcher(numbers, before, after)

    opponent = next(iter(opponents), None)
    play_all = functools.partial(play, task, player, opponent, options.episodes, seed, swap=swap)
    results = play_all(watcher=watch if watchers else None)  # Without a watcher, the steps stay on the device.
    if judge is not None:
        results = dataclasses.replace(results, summary=results.summary | {"pose_error": judge.errors})
    if statistics is not None:
        results = dataclasses.replace(results, pooled=statistics.report(results.side))
    _warn_of_broken(results.broken)
    if not np.isfinite(results.returns).all():
        _warn_of_faulty_terms(play_all)
    if results.summary.get("overflow", np.zeros(1)).any():
        _log.warning("The engine may have dropped contacts. Raise task.physics.max_contacts.")
    if recorder is not None and out is not None:
        recorder.replay(names * 2 if task.is_game and not opponents else names)._replace(swapped=swap).save(out)
    return results


def _set_up(
    options: Namespace, entrants: list[Entrant], needs_game: bool, episodes: int, may_keep_sides: bool
) -> tuple[arena.Task, list[Player], int, bool]:
    """Returns the task, the players, the seed, and whether the players swap sides.

    They can't swap if the task has two different bodies and a policy was trained with only one of them.
    """
    trained = {name: load_trained(name) for name in dict(entrants) if name not in SCRIPTED}
    config = choose_evaluation_config(options, trained, needs_game)
    engine = engine_for_playing(config.engine, episodes)
    task = arena.make(engine=engine, max_worlds=worlds_for(episodes), **config.task)
    swap = not may_keep_sides or all(bodies.side_of(stored, task) is None for stored in trained.values())
    players = [
        temper(SCRIPTED[name] if name in SCRIPTED else seat(name, trained[name], task, None if swap else side), how)
        for side, (name, how) in enumerate(entrants)
    ]
    return task, players, config.seed, swap


def _warn_of_faulty_terms(play_all: Callable[..., Results]) -> None:
    """Plays the same episodes again with a watcher, to find the reward terms that aren't finite."""
    faulty: set[str] = set()

    def watch(numbers: np.ndarray, before: arena.State, after: arena.State) -> None:
        faulty.update(name for name, term in after.reward_terms.items() if not np.isfinite(term).all())

    play_all(watcher=watch)
    for name in sorted(faulty):
        _log.warning("The reward term %r gave NaN or infinity, so the returns mean nothing.", name)


def _warn_of_broken(episodes: int) -> None:
    if episodes:
        _log.warning("The physics broke in %d episodes, which are left out.", episodes)
