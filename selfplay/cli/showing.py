"""The commands that show or export policies. Each takes the parsed options, and its docstring is its help.

Each imports its libraries when it runs, so that they don't slow the start of training.
"""

import logging
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import numpy as np

import arena
from agents.io.storage import StoredPolicy
from arena.bodies.body import Lengths
from arena.motion import sources
from arena.utils import archives
from arena.utils.errors import DohyoError, needing_extra
from selfplay.cli import outputs
from selfplay.cli.evaluation_config import choose_evaluation_config, is_game, sampling_for, warn_of_fixed_observations
from selfplay.cli.reports import Report
from selfplay.evaluation.replay import Replay
from selfplay.report import Judging, write_report
from selfplay.store.folder import RunFolder
from selfplay.store.players import fit, load_trained
from selfplay.utils.files import absolute, in_bucket, write_whole
from selfplay.utils.signals import deferred_signals

_log = logging.getLogger("dohyo")


def render(options: Namespace) -> Report:
    """Turns a replay or a motion into an MP4, a GIF or a sheet of stills."""
    from selfplay.evaluation import video

    _refuse_overrides(options, "A replay holds its own scene")
    replay = _replay_of(options.replay)
    name = options.out or absolute(options.replay).with_suffix(".mp4")
    out = outputs.check("--out", name, *outputs.RENDERINGS, inputs=[options.replay])
    numbers = np.unique(replay.frames.episode)
    if not (episodes := numbers[numbers >= options.first][: options.episodes].tolist()):
        raise DohyoError(f"--first={options.first} is past the replay's last episode, {numbers[-1]}.")
    write_whole(out, video.render(replay, episodes, out.suffix, options.size, options.camera, options.caption))
    more = " --episodes and --first choose others." * (len(episodes) < len(numbers))
    return Report(
        {"out": str(out), "episodes": episodes}, f"Drew {len(episodes)} of {len(numbers)} episodes in {out}.{more}"
    )


def report(options: Namespace) -> Report:
    """Writes one HTML page about a run, or one that compares several."""
    _refuse_overrides(options, "A report shows runs as they were trained")
    (sampling,) = sampling_for(options, 1)
    judging = Judging(options.snapshots, options.episodes, options.seed or 0, options.engine or "auto", sampling)
    is_one_run = len({str(absolute(run)) for run in options.runs}) == 1
    name = options.out or (RunFolder(options.runs[0]).report if is_one_run else "report.html")
    out = write_report(options.runs, outputs.check("--out", name, outputs.PAGE), judging, not options.no_video)
    return Report({"out": str(out)}, f"Wrote {out}")


def watch(options: Namespace) -> Report:
    """Serves a live 3D page on this machine, until Ctrl-C."""
    from selfplay.watch.show import Cast, Show, policies_to_offer, wait_for_policy

    with needing_extra("watch"):
        from selfplay.watch.page import Page

    def choose_task(game: str | None, trained: Mapping[str, StoredPolicy]) -> dict[str, Any]:
        settings = options.overrides | ({"task.name": game} if game else {})
        has_fighter = any(is_game(stored.task["name"]) for stored in trained.values())
        needs_game = (len(options.players) > 1 or has_fighter) and "task.name" not in settings
        return choose_evaluation_config(options, trained, needs_game, settings).task

    warn_of_fixed_observations(options)
    is_clip = (options.config or options.overrides) and choose_task(None, {})["name"] == "view_motion"
    names = (options.players or ["still" if is_clip else "pretrained:sumo"])[:2]
    for name in names:
        wait_for_policy(name)
    others = {key: value for key, value in options.overrides.items() if key.partition(".")[0] != "task"}
    # Only the engine and the seed of this config are used.
    config = choose_evaluation_config(options, {}, needs_game=False, changes=others)
    red, blue = sampling_for(options, 2)
    show = Show(choose_task, config.engine, Cast(None, (names[0], names[-1]), (red, blue), config.seed))
    # Signals are deferred, because exiting in the middle of a compilation would crash.
    with deferred_signals("Stopping.") as signals, Page(show, policies_to_offer(options.players), options.port) as page:
        _log.info("Watch at %s. Ctrl-C stops.", page.url)
        page.serve(until=lambda: signals)
    result = "{wins} wins, {losses} losses, {draws} draws for red".format(**show.score)
    return Report(show.score, result if show.task.is_game else f"Stopped in episode {show.episode + 1}.")


def export(options: Namespace) -> Report:
    """Writes a policy as an ONNX file, which can be run without JAX."""
    from selfplay.store import beyondmimic
    from selfplay.store.export import encode, unknown_to_bots

    out = outputs.check("--out", options.out, outputs.EXPORT, inputs=[options.player])
    stored = load_trained(options.player)
    config = choose_evaluation_config(options, {options.player: stored}, needs_game=False)
    task = arena.make(engine="native", **config.task)
    is_own = "motion" in stored.task and stored.task["motion"] == task.settings.to_dict().get("motion")
    motion = load_trained(options.player, portable=True).task["motion"] if is_own else None
    fitted = stored._replace(policy=fit(options.player, stored, task))
    if options.format == "beyondmimic":
        write_whole(out, beyondmimic.encode(fitted, task, absolute(options.player).name))
    else:
        write_whole(out, encode(fitted, task, motion))
    figures = {"out": str(out), "task": task.settings.name, "step": stored.step}
    text = f"Exported {options.player} for {task.settings.name} to {out}"
    is_for_bots = options.format != "beyondmimic"
    if is_for_bots and isinstance(task, arena.HumanoidTask) and (unknown := unknown_to_bots(fitted, task)):
        text += f"\ndohyo_bot can't compute {', '.join(unknown)}, so your own program must give the observation."
    return Report(figures, text)


def _replay_of(name: str) -> Replay:
    path = absolute(name)
    is_clip = path.suffix.lower() == ".npz" and not in_bucket(path) and archives.kind_of(path, "replay") == "clip"
    if is_clip or sources.is_motion(name):
        return Replay.of_clips([each.clip for each in sources.load(name, Lengths())])
    return Replay.load(name)


def _refuse_overrides(options: Namespace, reason: str) -> None:
    for key in options.overrides:
        raise DohyoError(f"{reason}, so --config.{key} has no effect.")
