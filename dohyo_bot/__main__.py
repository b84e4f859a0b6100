"""Plays sumo between exported policies, or a robot's policy on its own MJCF, and prints the results as JSON."""

import argparse
import json
import sys
from pathlib import Path

from arena.utils.errors import DohyoError
from dohyo_bot import Export, RobotPolicy, play_bouts, play_episodes


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m dohyo_bot", description=__doc__)
    parser.add_argument("player", metavar="A.onnx")
    parser.add_argument(
        "opponent", metavar="B.onnx", nargs="?", default="still", help="the opponent's export, or still (the default)"
    )
    parser.add_argument("--mjcf", metavar="SCENE.xml", help="play a tracker or a walker in this scene of its robot")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    sampling = parser.add_mutually_exclusive_group()
    sampling.add_argument("--deterministic", action="store_true", help="play the most likely action (the default)")
    sampling.add_argument(
        "--temperature", type=_pair, default=(None, None), help="one temperature for both, or two as in 0,1"
    )
    sampling.add_argument("--beta", type=_pair, default=(1.0, 1.0), help="one β for both, or two as in 1,0.5")
    parser.add_argument(
        "--opening", type=_opening, default=(), metavar="FILE.json", help="a JSON list of A's first actions"
    )
    options = parser.parse_args()
    if options.episodes < 1 or options.seed < 0:
        parser.error("--episodes must be at least 1, and --seed at least 0")
    for name in ("opponent", "temperature", "beta", "opening"):
        if options.mjcf and getattr(options, name) != parser.get_default(name):
            parser.error(f"with --mjcf, one policy plays its most likely actions, so leave out the {name}")
    try:
        results = _play_alone(options) if options.mjcf else _play_sumo(options)
    except DohyoError as error:
        parser.exit(2, f"error: {error}\n")
    json.dump(results, sys.stdout)
    print()


def _play_alone(options: argparse.Namespace) -> dict[str, float]:
    return play_episodes(RobotPolicy.load(options.player), options.mjcf, options.episodes, options.seed)


def _play_sumo(options: argparse.Namespace) -> dict[str, float]:
    player = Export(options.player)
    opponent = None if options.opponent == "still" else Export(options.opponent)
    counts = play_bouts(
        player, opponent, options.episodes, options.seed, options.beta, options.opening, options.temperature
    )
    return {**counts, "win_rate": counts["wins"] / options.episodes}


def _pair(text: str) -> tuple[float, float]:
    first, _, second = text.partition(",")
    try:
        return float(first), float(second or first)
    except ValueError:
        raise argparse.ArgumentTypeError(f"it takes one or two numbers, not {text!r}") from None


def _opening(name: str) -> list[list[float]]:
    try:
        return [[float(value) for value in action] for action in json.loads(Path(name).expanduser().read_bytes())]
    except (OSError, ValueError, TypeError) as error:
        raise argparse.ArgumentTypeError(f"{name} must hold a JSON list of lists of numbers ({error})") from error


if __name__ == "__main__":
    main()
