"""Why an episode ended, in words."""

_REASONS = {
    "arrival": "{who} reached a target",
    "clip_end": "the clip came to its end",
    "clock": "time ran out",
    "dead_ball": "everyone was down and the ball at rest",
    "fall": "{who} fell",
    "finish": "a runner crossed the line",
    "foul": "{who} committed a foul",
    "goal": "a goal was scored",
    "idle": "the ball lay untouched for too long",
    "miss": "the shot missed",
    "off_line": "the keeper came too far out",
    "ring_out": "{who} left the ring",
    "off_lane": "the runner left its lane",
    "runners_down": "no runner was left standing",
    "stray": "{who} strayed from the clip",
    "stumble": "{who} stumbled",
    "time_limit": "the time limit was reached",
}


def reason(ending: str, who: str = "a player") -> str:
    """A clause that describes one of a task's `endings`. `who` names the player that caused it."""
    return _REASONS[ending].format(who=who) if ending in _REASONS else f'the rule "{ending}" applied'
