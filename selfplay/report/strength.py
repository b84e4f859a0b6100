"""The sentences that say how strong a run is, and against whom each figure was measured."""

from collections.abc import Sequence

import numpy as np

import arena
from agents.policies.beta import label
from selfplay.evaluation.ratings import wilson
from selfplay.league.settings import LeagueSettings
from selfplay.report.bouts import Ladder
from selfplay.report.runs import Run
from selfplay.report.titles import short

_NEEDS_NO_OPPONENT = ("pool/size",)


def headline(run: Run, ladders: Sequence[Ladder]) -> str:
    """Sums up a run from its last evaluation and the report's tournament. Without either, it uses training returns."""
    if "step" not in run.series:
        return f"{run.name} has not trained yet."
    step = run.series["step"][-1, 0]
    stage = run.record.config.stage_at(int(step))
    task = run.stage_names[stage]
    sentences = [sentence for sentence in (_evaluated(run, stage), _among_snapshots(run, ladders)) if sentence]
    if sentences:
        return " ".join(sentences)
    if len(returns := run.in_stage("episode/return", stage)):
        against = f", against {_opponents_in_training(run.record.config.league)}" * _is_game(run, stage)
        figure = f"{run.name} has a mean return of {returns[-1, 1]:.3g} while training in {task}{against}"
        return f"After {short(step)} steps, {figure}. It has not been evaluated there."
    return f"After {short(step)} steps, {run.name} has yet to finish an episode of {task}."


def opponent(run: Run, metric: str) -> str:
    """The opponent of a metric, as in "In sumo, against pusher". It is empty if there was no opponent."""
    config = run.record.config
    section = metric.partition("/")[0]
    opponents = {
        "eval": _evaluation_opponent(run),
        "episode": _opponents_in_training(config.league),
        "reward": _opponents_in_training(config.league),
        "pool": _pool(config.league),
        "exploiter": "the frozen main agent",
    }
    stages = [stage for stage in range(len(config.stages)) if _is_game(run, stage) and len(run.in_stage(metric, stage))]
    if not stages or section not in opponents or metric in _NEEDS_NO_OPPONENT:
        return ""
    games = dict.fromkeys(run.stage_names[stage] for stage in stages)
    return f"In {' and '.join(games)}, against {opponents[section]}"


def _evaluated(run: Run, stage: int) -> str:
    if not len(returns := run.in_stage("eval/mean_return", stage)):
        return ""
    step, mean_return = returns[-1]
    task = run.stage_names[stage]
    broken = dict(run.in_stage("eval/broken", stage).tolist())
    episodes = run.record.config.evaluation.episodes - int(broken.get(step, 0))
    opening = f"After {short(step)} steps, {run.name}"
    if len(wins := run.in_stage("eval/win_rate", stage)):
        share = _share(wins[-1, 1], episodes)
        return f"{opening} wins {wins[-1, 1]:.0%} of its {task} bouts against {_evaluation_opponent(run)} ({share})."
    if len(successes := run.in_stage("eval/success_rate", stage)):
        result = f"succeeds in {successes[-1, 1]:.0%} of its {task} episodes ({_share(successes[-1, 1], episodes)})"
        return f"{opening} {result}, with a mean return of {mean_return:.3g}."
    first = f", against {returns[0, 1]:.3g} at step {short(returns[0, 0])}" * (len(returns) > 1)
    return f"{opening} has a mean return of {mean_return:.3g} over {episodes:,} episodes of {task}{first}."


def _among_snapshots(run: Run, ladders: Sequence[Ladder]) -> str:
    """The latest policy's record against the run's first and middle snapshots in the tournament."""
    for ladder in ladders:
        own = [index for index, entrant in enumerate(ladder.entrants) if entrant.run == run.name]
        if len(own) < 2:
            continue
        latest = own[-1]
        wins = np.array(ladder.figures["wins"])
        draws = np.array(ladder.figures["draws"])
        bouts = wins + wins.T + draws
        records = [
            f"{wins[latest, rival]} of {bouts[latest, rival]} bouts against its own snapshot"
            f" from step {short(ladder.entrants[rival].step)}"
            for rival in dict.fromkeys([own[0], own[(len(own) - 1) // 2]])
        ]
        return f"The latest policy of {run.name} wins {', and '.join(records)}."
    return ""


def _share(rate: float, episodes: int) -> str:
    low, high = wilson(rate * episodes, episodes)
    return f"{episodes:,} played, 95% interval {low:.0%} to {high:.0%}"


def _evaluation_opponent(run: Run) -> str:
    settings = run.record.config.evaluation
    name = run.record.meaning(settings.opponent)
    return name + f" at {label(settings.opponent_sampling)}" * (settings.opponent_sampling != 1)


def _opponents_in_training(league: LeagueSettings) -> str:
    if league.self_play_share == 1:
        return "itself"
    return "itself and " * (league.self_play_share > 0) + _pool(league)


def _pool(league: LeagueSettings) -> str:
    own = ["its past snapshots"] if league.snapshots else ["its first policy"] * (not league.seeds)
    return " and ".join([*own, *league.seeds, *["its exploiters"] * (league.exploiters.share > 0)])


def _is_game(run: Run, stage: int) -> bool:
    """Whether a stage has two teams. If a user's task is not registered here, its metrics decide."""
    if (name := run.stage_names[stage]) in arena.TASKS:
        return len(set(arena.TASKS[name].teams)) > 1
    return any(len(run.in_stage(metric, stage)) for metric in ("pool/size", "eval/win_rate"))
