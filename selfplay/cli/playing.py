"""The commands that play frozen policies. Each takes the parsed options, and its docstring is its help."""

import logging
from argparse import Namespace
from typing import Any

import numpy as np

import arena
from agents import SCRIPTED
from agents.policy import Player
from selfplay.cli.reports import Report, table, to_csv
from selfplay.cli.venue import choose_venue, register_parts
from selfplay.episodes import Results, play, worlds_for
from selfplay.files import absolute, write_whole
from selfplay.judging import ratings
from selfplay.judging import tournament as round_robin
from selfplay.players import fit, load_trained, spread_over
from selfplay.replay import Recorder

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
    register_parts(options)
    entries = {given: spread_over(given, options.snapshots) for given in options.players}
    anchor = entries.setdefault(options.anchor, [options.anchor])[-1] if options.anchor else None
    names = list(dict.fromkeys(name for entry in entries.values() for name in entry))
    round_robin.check_field(len(names))
    pairs = len(names) * (len(names) - 1) // 2
    task, players, seed = _set_up(options, names, needs_game=True, episodes=pairs * options.episodes)
    _log.info("%d policies: %s bouts of %s.", len(names), f"{pairs * options.episodes:,}", task.settings.name)
    figures = round_robin.tournament(task, players, options.episodes, seed).report(anchor)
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
    register_parts(options)
    task, players, seed = _set_up(options, names, needs_game, options.episodes)
    player, *opponents = players.values()
    recorder = Recorder(task, options.episodes) if options.save else None
    results = play(task, player, next(iter(opponents), None), options.episodes, seed, recorder)
    _warn_of_broken(results.broken)
    if results.summary.get("overflow", np.zeros(1)).any():
        _log.warning("The engine may have dropped contacts. Raise task.physics.max_contacts.")
    if recorder is not None:
        recorder.save(options.save)
    return results


def _set_up(
    options: Namespace, names: list[str], needs_game: bool, episodes: int
) -> tuple[arena.Task, dict[str, Player], int]:
    """The task, the players by name, and the seed."""
    trained = {name: load_trained(name) for name in dict.fromkeys(names) if name not in SCRIPTED}
    venue = choose_venue(options, trained, needs_game)
    task = arena.make(engine=venue.engine, max_worlds=worlds_for(episodes), **venue.task)
    players = {name: SCRIPTED[name] if name in SCRIPTED else fit(name, trained[name], task) for name in names}
    return task, players, venue.seed


def _warn_of_broken(episodes: int) -> None:
    if episodes:
        _log.warning("The physics broke in %d episodes, which are left out.", episodes)
