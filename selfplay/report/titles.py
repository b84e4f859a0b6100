"""Titles in plain words for the metrics."""

from selfplay.evaluation.verdicts import reason

_OF_EPISODES = {
    "return": "Return per episode",
    "mean_return": "Return per episode",
    "length": "Episode length, in steps",
    "mean_ep_len": "Episode length, in steps",
    "win_rate": "Share of bouts won",
    "success_rate": "Share of episodes that succeeded",
    "targets_reached": "Targets reached per episode",
    "contact": "Share of bouts in which the players touched",
    "fallen": "Share of players who fell",
    "overflow": "Share of steps that may have dropped contacts",
}
_TITLES = {
    "agent/action_saturation": "Share of actions at their limits",
    "agent/clip_fraction": "Share of samples that PPO clipped",
    "agent/entropy": "Entropy of the policy",
    "agent/explained_variance": "Share of the returns' variance that the critic explains",
    "agent/grad_norm": "Norm of the gradient",
    "agent/kl": "KL divergence of each update",
    "eval/broken": "Episodes that broke and were left out",
    "physics/broken": "Worlds that broke and were reset",
    "physics/overflow": _OF_EPISODES["overflow"],
    "pool/rating": "The learner's running Elo",
    "pool/score": "Points per bout, with a half for a draw",
    "pool/size": "Opponents in the pool",
    "exploiter/score": "The exploiter's points per bout",
    "exploiter/joined": "Whether the exploiter joined the pool",
    "shaping": "Share of the annealed rewards that is left",
    "steps_per_second": "Steps per second",
    "wall_seconds": "Seconds since the start",
}


def title(metric: str) -> str:
    """The title of a metric. An unknown metric, such as a user's own, gets its name spelled out."""
    if metric in _TITLES:
        return _TITLES[metric]
    section, _, name = metric.partition("/")
    if section.partition("_")[0] in ("exploiter", "variant") and name:
        return f"{_spelled_out(section).capitalize()}: {title(name)}"
    if section == "reward":
        return f"Reward per step from the {_spelled_out(name)} term"
    if section in ("episode", "eval") and name.startswith("ended_by/"):
        return f"Share that ended because {reason(name.removeprefix('ended_by/'))}"
    if section in ("episode", "eval") and name in _OF_EPISODES:
        return _OF_EPISODES[name]
    whole, _, role = metric.rpartition("/")
    if whole in _TITLES or whole.endswith("/win_rate"):
        return f"{title(whole)}, as {_spelled_out(role)}"
    words = _spelled_out(name or section)
    return words[:1].upper() + words[1:]


def short(steps: float) -> str:
    """Formats a count with three significant digits, such as 8.5M."""
    scale, letter = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if steps >= 0.9995 * pair[0]), (1, ""))
    return f"{steps / scale:.3g}{letter}"


def _spelled_out(name: str) -> str:
    return name.replace("_", " ").replace("/", " ")
