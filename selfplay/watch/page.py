"""The live page's controls. Viser calls back on its own threads, so callbacks only queue work for `serve`."""

import functools
import itertools
import math
import queue
import time
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any, Self

import viser

from agents.policies.beta import Sampling, Temperature
from arena.utils.errors import DohyoError
from selfplay.config.config import MAX_SEED
from selfplay.watch import framing
from selfplay.watch.scoreboard import notices, scoreboard
from selfplay.watch.show import SHOVES, SIDES, Blend, Cast, Show, games
from selfplay.watch.stage import Stage

_AS_TRAINED = "as trained"
_ENDS = ("A", "B")
_INTERVAL = 1.0  # seconds between episodes
_POLL = 0.2  # The controls are read at least this often, in seconds.
_TYPING = 0.6  # The choice of players is read after this many seconds without a change.
_NEAR = 0.2  # The near clipping plane, in metres. A nearer one would cost the depth buffer its precision.


class _LocalServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Does nothing, because Viser would open a public tunnel for any page that asks."""


class Page:
    def __init__(self, show: Show, policies: Sequence[str], port: int) -> None:
        self._show = show
        self._policies = policies
        self._work: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._server = server = _LocalServer("127.0.0.1", port, label="Dohyo", verbose=False)
        self.url = f"http://127.0.0.1:{server.get_port()}"
        server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False, control_layout="fixed")
        server.initial_camera.fov = framing.FIELD_OF_VIEW
        server.initial_camera.near = _NEAR
        server.gui.add_html(f"<style>{resources.files(__package__).joinpath('page.css').read_text()}</style>")
        self._stage = Stage(server, show)
        self._board = server.gui.add_html("")
        self._notices = server.gui.add_html("")
        self._views: dict[int, object] = {}
        """For each client, the view and the aspect ratio that its camera was last placed for."""
        self._refusal = ""
        """The reason why the choice in the controls is not the one that is playing."""
        self._error = ""
        """The reason why the last queued action failed."""
        self._is_playing = True
        self._due = 0.0
        self._recast_due = math.inf
        self._add_transport()
        self._add_latents()
        self._add_cast()
        self._add_shoves()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def serve(self, until: Callable[[], object]) -> None:
        """Runs the page until `until()` is true. The simulation pauses while no browser is connected."""
        self._compile()
        while not until():
            if time.monotonic() >= self._recast_due:
                self._recast()
            self._refresh()
            try:
                wait = self._due - time.monotonic() if self._is_live else _POLL
                self._try(self._work.get(timeout=min(max(wait, 0.0), _POLL)))
            except queue.Empty:
                if self._is_live and time.monotonic() >= self._due:
                    self._tick()

    @property
    def _is_live(self) -> bool:
        return self._is_playing and bool(self._server.get_clients())

    def _tick(self) -> None:
        show = self._show
        began = time.monotonic()
        self._try(show.next_episode if show.state.done else show.advance)
        self._due = began + (_INTERVAL if show.state.done else show.task.dt / max(self._speed.value, 0.01))

    def _try(self, work: Callable[[], object]) -> None:
        try:
            work()
            self._error = ""
        except DohyoError as error:
            self._error = str(error)

    def _recast(self) -> None:
        """Starts the game and the players that the controls name. If they can't play, the page says why."""
        self._recast_due = math.inf
        self._refusal = ""
        try:
            if (wanted := self._wanted_cast()) != self._show.cast:
                self._show_loading()
                self._show.recast(wanted)
                self._compile()
        except DohyoError as error:
            self._refusal = f"{error}\nThe previous choice keeps playing."

    def _wanted_cast(self) -> Cast:
        red, blue = (menu.value for menu in self._names)
        if not {red, blue} <= set(self._policies):
            raise DohyoError("Only the policies on offer can be played.")
        game = None if self._game.value == _AS_TRAINED else self._game.value
        red_beta, blue_beta = (_read_beta(box.value, side) for box, side in zip(self._betas, SIDES, strict=True))
        return Cast(game, (red, blue), (red_beta, blue_beta), min(max(int(self._seed.value), 0), MAX_SEED))

    def _show_loading(self) -> None:
        self._notices.content = notices([], is_loading=True)
        self._server.flush()

    def _compile(self) -> None:
        self._show_loading()
        self._show.compile()

    def _refresh(self) -> None:
        show = self._show
        if self._stage.task is not show.task:
            self._compile()
            self._stage = Stage(self._server, show)
        self._stage.draw()
        self._place_cameras()
        self._board.content = scoreboard(show)
        is_loading = self._recast_due < math.inf
        self._notices.content = notices([self._refusal, self._error], is_loading)
        self._toggle.label = "Pause" if self._is_playing else "Play"
        self._frame.max = max(1, len(show.history) - 1)
        if self._work.empty():  # Otherwise this would move the slider while the user is dragging it.
            self._frame.value = show.cursor
        self._shove_buttons[1].visible = show.task.is_game
        self._latents.visible = show.has_latents

    def _place_cameras(self) -> None:
        """Places each viewer's camera, but only when the game or the shape of the window has changed."""
        reach = framing.reach(self._show.task)
        views = dict[int, object]()
        for number, client in self._server.get_clients().items():
            views[number] = (*reach, round(client.camera.aspect, 1))
            if views[number] != self._views.get(number):
                client.camera.position = framing.camera_position(reach, client.camera.aspect)
                client.camera.look_at = framing.LOOK_AT
        self._views = views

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
        gui = self._server.gui
        cast = self._show.cast
        self._game = gui.add_dropdown("Game", [_AS_TRAINED, *games()])
        self._seed = gui.add_number("Seed", cast.seed, min=0, max=MAX_SEED, step=1)
        self._names: list[Any] = []
        self._betas: list[Any] = []
        hint = "1 is its best action, 0.5 as in training, 0 uniform, and -1 a table's worst. T=2 sets a temperature."
        # Blue's controls are there in every task, so that a game can always be chosen.
        for label, side, name, beta in zip(("Red", "Blue, in a game"), SIDES, cast.names, cast.betas, strict=True):
            with gui.add_folder(label):
                self._names.append(gui.add_dropdown(f"{side} policy", self._policies, initial_value=name))
                # It is text, because Viser's number boxes rewrite -0 as 0 while -0.5 is being typed.
                self._betas.append(gui.add_text(f"{side} β", _write_beta(beta), hint=hint))

        def recast_soon(_: object) -> None:
            self._recast_due = time.monotonic() + _TYPING

        controls: list[Any] = [self._game, self._seed, *self._names, *self._betas]
        for control in controls:
            control.on_update(self._later(recast_soon))

    def _add_latents(self) -> None:
        gui = self._server.gui
        seeds = [0, 1]
        fresh = itertools.count(2)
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
            self._shove_buttons = [gui.add_button_group(side, list(SHOVES)) for side in SIDES]

        def shove(team: int, direction: str) -> None:
            self._show.shove(team, direction, speed.value)

        for team, buttons in enumerate(self._shove_buttons):
            buttons.on_click(self._later(functools.partial(shove, team)))


def _write_beta(beta: Sampling) -> str:
    text = f"T={beta.value}" if isinstance(beta, Temperature) else str(beta)
    return text.removesuffix(".0")


def _read_beta(text: str, side: str) -> Sampling:
    name, _, value = text.partition("=")
    try:
        return Temperature(float(value)) if name.strip().upper() == "T" else float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise DohyoError(f"{side}: β must be a number such as 0.5, not {text!r}.") from None
