"""The live page's text. It is HTML, because Viser's Markdown would run a policy's name as code."""

import html
from collections.abc import Sequence

from arena.mdp.protocol import State
from arena.scene.scenery import TEAM_COLOURS
from selfplay.evaluation.verdicts import reason
from selfplay.watch.show import SIDES, Show

_ENDED_BY = "ended_by/"


def scoreboard(show: Show) -> str:
    score = show.score
    state = show.state
    lines = []
    for label, colour, wins in zip(show.labels, TEAM_COLOURS, (score["wins"], score["losses"]), strict=False):
        tint = " ".join(f"{30 + 70 * value:.0f}%" for value in colour)
        points = f'<b style="font-size: 1.6em">{wins}</b> ' * show.task.is_game
        lines.append(f'<span style="color: rgb({tint})">{points}{html.escape(label)}</span>')
    status = f"{show.task.settings.name}, episode {show.episode + 1}, {state.world.steps * show.task.dt:.1f} s"
    if show.task.is_game:
        status += f", {score['draws']} drawn"
    if show.has_latents:
        status += ", latent " + " ".join(f"{entry:.2f}" for entry in state.world.memory.latent[:3]) + " …"
    lines.append(html.escape(status))
    lines.append(html.escape(_news(show)) or "&nbsp;")  # It keeps its line, so that the controls below stay put.
    return f'<div id="score">{"<br>".join(lines)}</div>'


def notices(problems: Sequence[str], is_loading: bool) -> str:
    if is_loading:
        return '<p class="notice" role="status">Loading. A new policy or game takes some seconds to compile…</p>'
    lines = (line for problem in problems for line in problem.splitlines())
    return "".join(f'<p class="notice" role="alert">{html.escape(line)}</p>' for line in lines)


def verdict(state: State, is_game: bool) -> str:
    """How an episode ended, as a sentence."""
    if state.broken:
        return "The physics broke, so this episode doesn't count."
    endings = [
        name.removeprefix(_ENDED_BY) for name, hit in state.summary.items() if name.startswith(_ENDED_BY) and hit
    ]
    if is_game and state.outcome.max() > 0:
        winner, loser = SIDES if state.outcome[0] > 0 else SIDES[::-1]
        result = f"{winner} wins"
    else:
        result, loser = ("A draw", "a player") if is_game else ("The episode is over", "the player")
    return f"{result}: {' and '.join(reason(ending, loser) for ending in endings)}."


def _news(show: Show) -> str:
    if show.state.done:
        return verdict(show.state, show.task.is_game)
    if shove := show.recent_shove:
        return f"{SIDES[shove.team]} was shoved {shove.direction} by {shove.speed:.1f} m/s."
    return ""
