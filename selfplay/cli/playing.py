"""The commands that play frozen policies. Each takes the parsed options, and its docstring is its help."""

import dataclasses
import logging
from argparse import Namespace
from typing import Any

import numpy as np

import arena
from agents import SCRIPTED
from agents.beta import temper
from agents.policy import Player
from selfplay.cli.reports import Report, table, to_csv
from selfplay.cli.venue import betas_for, choose_venue
from selfplay.episodes import Results, play, worlds_for
from selfplay.files import absolute, write_whole
from selfplay.judging import ratings
from selfplay.judging import tournament as round_robin
from selfplay.judging.poses import judge_for
from selfplay.players import load_trained, seat, spread_over
from selfplay.replay import Recorder

Entrant = tuple[str, float]
"""A policy's name, and its β."""
_log = logging.getLogger("dohyo")


def test(options: Namespace) -> Report:
    """Runs a policy in its task. In a game, it plays itself."""
    figures = _play(options, [options.player], needs_game=False).report()
    return Report(figures, table(list(figures.items()), left=2))


def match(options: Namespace) -> Report:
    """Plays A against B, swapping sides, and counts for A."""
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
    entrants, anchor = _entrants(options)
    round_robin.check_field(len(names := list(entrants)))
    pairs = len(names) * (len(names) - 1) // 2
    task, players, seed = _set_up(options, list(entrants.values()), needs_game=True, episodes=pairs * options.episodes)
    _log.info("%d policies: %s bouts of %s.", len(names), f"{pairs * options.episodes:,}", task.settings.name)
    figures = round_robin.tournament(task, dict(zip(names, players, strict=True)), options.episodes, seed).report(
        anchor
    )
    _warn_of_broken(figures["broken"])
    text = _standings(figures)
    if options.csv:
        rows = [[*player.values(), *row] for player, row in zip(figures["players"], figures["scores"], strict=True)]
        try:
            write_whole(absolute(options.csv), to_csv([[*figures["players"][0], *names], *rows]))
        except arena.DohyoError as error:  # the bouts took a while, so their results are still printed
            _log.error("error: %s", error)
            return Report(figures, text, status=2)
    return Report(figures, text)


def _entrants(options: Namespace) -> tuple[dict[str, Entrant], str | None]:
    """By the names that the table gives them, and the anchor's name."""
    betas, field, last = betas_for(options, len(options.players)), {}, {}
    for given, beta in zip(options.players, betas, strict=True):
        for name in spread_over(given, options.snapshots):
            last[given] = label = f"{name} β={beta:g}" if len(set(betas)) > 1 else name
            field[label] = (name, beta)
    if (anchor := last.get(options.anchor, options.anchor)) is not None:
        field.setdefault(anchor, (anchor, betas[0] if len(set(betas)) == 1 else 1.0))
    return field, anchor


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
    entrants = list(zip(names, betas_for(options, len(names)), strict=True))
    task, (player, *opponents), seed = _set_up(options, entrants, needs_game, options.episodes)
    recorder = Recorder(task, options.episodes) if options.save else None
    judge = judge_for(task)

    def watch(numbers: np.ndarray, before: arena.State, after: arena.State) -> None:
        for watcher in (recorder, judge):
            if watcher is not None:
                watcher(numbers, before, after)

    results = play(task, player, next(iter(opponents), None), options.episodes, seed, watch)
    if judge is not None:
        results = dataclasses.replace(results, summary=results.summary | {"pose_error": judge.errors})
    _warn_of_broken(results.broken)
    if results.summary.get("overflow", np.zeros(1)).any():
        _log.warning("The engine may have dropped contacts. Raise task.physics.max_contacts.")
    if recorder is not None:
        recorder.replay(names * 2 if task.is_game and not opponents else names).save(options.save)
    return results


def _set_up(
    options: Namespace, entrants: list[Entrant], needs_game: bool, episodes: int
) -> tuple[arena.Task, list[Player], int]:
    """The task, the players and the seed."""
    names = dict.fromkeys(name for name, _ in entrants)
    trained = {name: load_trained(name) for name in names if name not in SCRIPTED}
    venue = choose_venue(options, trained, needs_game)
    task = arena.make(engine=venue.engine, max_worlds=worlds_for(episodes), **venue.task)
    players = {name: SCRIPTED[name] if name in SCRIPTED else seat(name, trained[name], task) for name in names}
    return task, [temper(players[name], beta) for name, beta in entrants], venue.seed


def _warn_of_broken(episodes: int) -> None:
    if episodes:
        _log.warning("The physics broke in %d episodes, which are left out.", episodes)
