"""The live page's controls. Viser calls back on its own threads, so callbacks only queue work for `serve`."""

import functools
import html
import itertools
import queue
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

import viser

from arena.errors import DohyoError
from arena.scenery import TEAM_COLOURS, TEAM_NAMES
from selfplay.config import MAX_SEED
from selfplay.watch.show import SHOVES, Blend, Cast, Show, games
from selfplay.watch.stage import Stage

_AS_TRAINED = "as trained"
_ENDS = ("A", "B")
_INTERVAL = 1.0  # seconds between episodes


class _LocalServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Viser would open a public tunnel for any page that asks."""


class Page:
    def __init__(self, show: Show, policies: Sequence[str], port: int) -> None:
        self._show, self._policies = show, policies
        self._work: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._server = server = _LocalServer("127.0.0.1", port, label="Dohyo", verbose=False)
        self.url = f"http://127.0.0.1:{server.get_port()}"
        server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False, control_layout="fixed")
        server.initial_camera.position, server.initial_camera.look_at = (0.0, -3.8, 2.0), (0.0, 0.0, 0.3)
        self._stage, self._board, self._error = Stage(server, show), server.gui.add_html(""), ""
        self._is_playing, self._due = True, 0.0
        self._add_transport()
        self._add_latents()
        self._add_cast()
        self._add_shoves()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def serve(self, until: Callable[[], object]) -> None:
        """Time stands still while nobody looks."""
        while not until():
            self._refresh()
            try:
                wait = max(0.0, self._due - time.monotonic()) if self._is_live else 0.2
                self._try(self._work.get(timeout=wait))
            except queue.Empty:
                if self._is_live:
                    self._tick()

    @property
    def _is_live(self) -> bool:
        return self._is_playing and bool(self._server.get_clients())

    def _tick(self) -> None:
        show, began = self._show, time.monotonic()
        self._try(show.next_episode if show.state.done else show.advance)
        self._due = began + (_INTERVAL if show.state.done else show.task.dt / max(self._speed.value, 0.01))

    def _try(self, work: Callable[[], object]) -> None:
        try:
            work()
        except DohyoError as error:
            self._error = str(error)

    def _refresh(self) -> None:
        show = self._show
        if self._stage.task is not show.task:
            self._stage = Stage(self._server, show)
        self._stage.draw()
        self._board.content = _scoreboard(show, self._error)
        self._toggle.label = "Pause" if self._is_playing else "Play"
        self._frame.max = max(1, len(show.history) - 1)
        if self._work.empty():  # or it would pull the handle from under a drag
            self._frame.value = show.cursor
        self._blue.visible = self._shove_buttons[1].visible = show.task.is_game
        self._latents.visible = show.has_latents

    def _later(self, work: Callable[..., object]) -> Callable[[Any], None]:
        """A callback that queues `work` with the control's value, if a person changed it."""

        def enqueue(event: Any) -> None:
            if event.client is not None:
                self._work.put(functools.partial(work, event.target.value))

        return enqueue

    def _add_transport(self) -> None:
        gui = self._server.gui

        def toggle(_: object) -> None:
            self._is_playing = not self._is_playing

        def scrub(frame: float) -> None:
            self._is_playing = False
            self._show.seek(int(frame))

        self._toggle = gui.add_button("Pause")
        self._toggle.on_click(self._later(toggle))
        self._frame: Any = gui.add_slider("Frame", min=0, max=1, step=1, initial_value=0, marks=())
        self._frame.on_update(self._later(scrub))
        self._speed = gui.add_slider("Speed", min=0.1, max=2.0, step=0.1, initial_value=1.0, marks=())
        gui.add_button("Next episode").on_click(self._later(lambda _: self._show.next_episode()))

    def _add_cast(self) -> None:
        gui, cast = self._server.gui, self._show.cast
        game = gui.add_dropdown("Game", [_AS_TRAINED, *games()])
        seed = gui.add_number("Seed", cast.seed, min=0, max=MAX_SEED, step=1)
        names, betas, hint = [], [], "1 is its best action, 0.5 as in training, 0 uniform, and -1 a table's worst."
        for team, name, beta in zip(TEAM_NAMES, cast.names, cast.betas, strict=True):
            with gui.add_folder(team.capitalize()) as self._blue:
                names.append(gui.add_dropdown(f"{team.capitalize()} policy", self._policies, initial_value=name))
                betas.append(gui.add_slider(f"{team.capitalize()} β", -1.0, 1.0, 0.05, beta, hint=hint))

        def recast(_: object) -> None:
            if not {name.value for name in names} <= set(self._policies):
                raise DohyoError("Only the policies on offer can be played.")
            chosen = None if game.value == _AS_TRAINED else game.value
            pair, tempers = (names[0].value, names[1].value), (float(betas[0].value), float(betas[1].value))
            if (wanted := Cast(chosen, pair, tempers, min(max(int(seed.value), 0), MAX_SEED))) != self._show.cast:
                self._show.recast(wanted)
            self._error = ""

        controls: list[Any] = [game, seed, *names, *betas]
        for control in controls:
            control.on_update(self._later(recast))

    def _add_latents(self) -> None:
        gui, seeds, fresh = self._server.gui, [0, 1], itertools.count(2)
        with gui.add_folder("Latent") as self._latents:
            is_held: Any = gui.add_checkbox("Hold", False, hint="Otherwise the task draws a new one every few seconds.")
            buttons = gui.add_button_group("Draw", _ENDS)
            share: Any = gui.add_slider("From A to B", min=0.0, max=1.0, step=0.05, initial_value=0.0, marks=())

        def hold(wanted: bool) -> None:
            is_held.value = wanted
            self._show.hold(Blend((seeds[0], seeds[1]), float(share.value)) if wanted else None)

        def draw(end: str) -> None:
            share.value = float(is_second := end != _ENDS[0])
            seeds[is_second] = next(fresh)
            hold(True)

        is_held.on_update(self._later(hold))
        buttons.on_click(self._later(draw))
        share.on_update(self._later(lambda _: hold(True)))

    def _add_shoves(self) -> None:
        gui = self._server.gui
        with gui.add_folder("Shove"):
            speed = gui.add_slider("By, m/s", min=0.2, max=6.0, step=0.2, initial_value=1.6, marks=())
            self._shove_buttons = [gui.add_button_group(team.capitalize(), list(SHOVES)) for team in TEAM_NAMES]

        def shove(team: int, direction: str) -> None:
            self._show.shove(team, direction, speed.value)

        for team, buttons in enumerate(self._shove_buttons):
            buttons.on_click(self._later(functools.partial(shove, team)))


def _scoreboard(show: Show, error: str) -> str:
    """HTML, since Viser's Markdown would run a policy's name as code."""
    score, state, lines = show.score, show.state, []
    for label, colour, wins in zip(show.labels, TEAM_COLOURS, (score["wins"], score["losses"]), strict=False):
        tint = " ".join(f"{30 + 70 * value:.0f}%" for value in colour)
        points = f'<b style="font-size: 1.6em">{wins}</b> ' * show.task.is_game
        lines.append(f'<span style="color: rgb({tint})">{points}{html.escape(label)}</span>')
    status = f"{show.task.settings.name}, episode {show.episode + 1}, {state.world.steps * show.task.dt:.1f} s"
    if show.task.is_game:
        status += f", {score['draws']} drawn"
    if show.has_latents:
        status += ", latent " + " ".join(f"{entry:.2f}" for entry in state.world.memory.latent[:3]) + " …"
    verdict = "&nbsp;"  # it keeps its line, so that the controls below stay put
    if state.done:
        rules = [name.removeprefix("ended_by/") for name, hit in state.summary.items() if hit and "ended_by/" in name]
        winner = f"{TEAM_NAMES[int(state.outcome[0] <= 0)]} wins by " if state.outcome.max() > 0 else ""
        verdict = html.escape((winner or "ended by ") + (" and ".join(rules) or "broken physics"))
    lines += [
        html.escape(status),
        verdict,
        *[f'<span role="alert" style="color: #fc6">{html.escape(error)}</span>'] * bool(error),
    ]
    style = "padding: 0.3em 0.8em 0.8em; font-size: 0.9em; overflow-wrap: anywhere"
    return f'<div id="score" style="{style}">{"<br>".join(lines)}</div>'
