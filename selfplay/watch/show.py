"""Plays one world, episode after episode, for the live page. It does not depend on the page."""

import contextlib
import functools
import json
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np
from jaxtyping import Array

import arena
from agents import SCRIPTED
from agents.io.storage import StoredPolicy
from agents.policies.beta import Sampling, temper
from agents.policies.policy import Player
from arena.bodies.joint_layout import TEAM_NAMES
from arena.mdp.commands import LATENT
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.protocol import State
from arena.utils import frames, trees
from arena.utils.errors import DohyoError
from selfplay.evaluation import stepping
from selfplay.store.folder import RunFolder
from selfplay.store.players import PUSHER, load_trained, seat, showing_for
from selfplay.store.shipped import SHIPPED
from selfplay.utils.files import children

SHOVES = {"back": -1, "forward": 1, "left": 1j, "right": -1j}
"""Directions in the heading frame, as complex numbers."""
SIDES = tuple(name.capitalize() for name in TEAM_NAMES)
MAX_HISTORY = 10_000
_SHOVE_SECONDS = 1.0  # A shove is shown for this long.
ChooseTask = Callable[[str | None, Mapping[str, StoredPolicy]], dict[str, Any]]
_log = logging.getLogger("dohyo")


class Cast(NamedTuple):
    """The user's choice of game, players and seed."""

    game: str | None
    """The task's name. None means the task that the policies were trained in."""
    names: tuple[str, str]
    betas: tuple[Sampling, Sampling]
    seed: int


class Blend(NamedTuple):
    """A latent that is interpolated between two random latents."""

    seeds: tuple[int, int] = (0, 1)
    share: float = 0.0
    """The position between the first latent and the second, from 0 to 1."""

    def latent(self, size: int) -> np.ndarray:
        first, second = (frames.direction(np.random.default_rng(seed).normal(size=size)) for seed in self.seeds)
        return frames.direction(first + self.share * (second - first)).astype(np.float32)


class Shove(NamedTuple):
    step: int
    team: int
    direction: str
    speed: float
    heading: complex
    """The direction in the world's frame."""


class Seating(NamedTuple):
    """The task and the players of a `Cast`, as far as they could be loaded."""

    task: HumanoidTask
    players: list[Player]
    labels: list[str]
    misfits: dict[int, str]
    """For each side whose policy can't play the task, the reason."""


@runtime_checkable
class _HoldsLatents(Protocol):
    """A task that shows its player a latent, and keeps it in `world.memory.latent`."""

    def holding(self, state: State, latent: Array, seconds: float) -> State: ...


class Show:
    """The episodes of one world. Policies are reloaded for every episode, so it follows a run that is training."""

    task: HumanoidTask
    _shoves: list[Shove]

    def __init__(self, choose_task: ChooseTask, engine: str, cast: Cast) -> None:
        self._choose_task = choose_task
        self._engine = engine
        self._make_task = functools.lru_cache(maxsize=8)(self._build)
        self.blend: Blend | None = None
        self.recast(cast)

    def recast(self, cast: Cast) -> None:
        """Starts a new cast with no score. If the cast can't play, this raises, and the previous one goes on."""
        self._begin(cast, episode=0)
        self._outcomes: dict[int, float] = {}

    def next_episode(self) -> None:
        before = self.task
        self._begin(self.cast, self.episode + 1)
        if self.task is not before:  # The run that is being followed has reached another stage.
            self._outcomes.clear()

    @property
    def state(self) -> State:
        return self.history[self.cursor]

    @property
    def score(self) -> dict[str, int]:
        """The first team's wins, losses and draws."""
        outcomes = list(self._outcomes.values())
        return {"wins": outcomes.count(1), "losses": outcomes.count(-1), "draws": outcomes.count(0)}

    def advance(self) -> None:
        """Moves one frame forward, and simulates a step if the frame is new. It stops at the end of an episode."""
        if self.cursor == len(self.history) - 1 and not self.state.done:
            state, held = self._step()
            self.history.append(state)
            self._held.append(held)
            del self.history[:-MAX_HISTORY], self._held[:-MAX_HISTORY]
            if state.done and self.task.is_game and not state.broken:
                self._outcomes[self.episode] = float(state.outcome[0])
        self.seek(self.cursor + 1)

    def compile(self) -> None:
        """Compiles the next step now, so that playing doesn't have to wait for it."""
        self._step()

    def seek(self, frame: int) -> None:
        self.cursor = min(max(frame, 0), len(self.history) - 1)

    def shove(self, team: int, direction: str, speed: float) -> None:
        """Adds to the velocity of a team's first player. Any frames after this one are discarded."""
        if team not in self.task.teams:
            return
        if self.state.done:
            raise DohyoError("This episode is over, so nobody was shoved.")
        player = self.task.teams.index(team)
        world = self.state.world
        heading = SHOVES[direction] * complex(*self.task.players(world.physics).heading[player])
        qvel = world.physics.qvel.copy()
        root = self.task.joint_layout.qvel_roots[player]
        qvel[root : root + 2] += (speed * heading.real, speed * heading.imag)
        self._branch(self.state.replace(world=world.replace(physics=world.physics.replace(qvel=qvel))))
        self._outcomes.pop(self.episode, None)
        self._shoves.append(Shove(int(world.steps), team, direction, speed, heading))

    @property
    def recent_shove(self) -> Shove | None:
        """The last shove in the second before this frame, if there was one."""
        now = int(self.state.world.steps)
        recent = [shove for shove in self._shoves if 0 <= (now - shove.step) * self.task.dt < _SHOVE_SECONDS]
        return recent[-1] if recent else None

    @property
    def has_latents(self) -> bool:
        shows_latent = any(name.startswith(LATENT) for name in self.task.spaces.features)
        return shows_latent and isinstance(self.task, _HoldsLatents)

    def hold(self, blend: Blend | None) -> None:
        """Gives the policy this latent from now on. With None, the task draws its own again."""
        self.blend = blend
        if self.has_latents and not self.state.done:
            current = self.state.world.memory.latent
            latent, seconds = (blend.latent(len(current)), np.inf) if blend else (current, 0.0)
            self._branch(jax.device_get(_holding(self.task, self.state, latent, np.float32(seconds))))

    def extras(self) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
        """The task's marks, and its ghost."""
        return jax.device_get(_extras(self.task, self.state.world))

    def _step(self) -> tuple[State, list[Array]]:
        """The state that follows this frame, and the commands and the memory that the players then hold."""
        state = trees.take(self.state, None)
        batch = self._batch.replace(state=state, lengths=state.world.steps, held=self._held[self.cursor])
        batch = jax.device_get(stepping.advance(self.task, self._groups, self._key, batch))
        return _only_world(batch.state), batch.held

    def _branch(self, state: State) -> None:
        """Replaces this frame with `state`, and discards the frames after it."""
        self.history[self.cursor :] = [state]
        del self._held[self.cursor + 1 :]
        self._shoves = [shove for shove in self._shoves if shove.step <= state.world.steps]

    def _begin(self, cast: Cast, episode: int) -> None:
        task, players, labels, misfits = self._seat(cast)
        if misfits:
            cure = self._stand_in(cast, task, list(misfits))
            lines = (f"{SIDES[side]}: {why} A policy that fits is {cure}." for side, why in misfits.items())
            raise DohyoError("\n".join(lines))
        task = showing_for(task, players)
        players = [_tempered(player, cast.betas[side], side) for side, player in enumerate(players)]
        self._groups = stepping.group_players(players)
        self.cast = cast
        self.task = task
        self.episode = episode
        self.labels = labels
        self._shoves = []
        self._key = jax.random.PRNGKey(cast.seed)
        batch = stepping.begin(task, self._groups, self._key, np.array([episode]), np.array([task.teams]))
        self._batch = jax.device_get(batch)
        self.history = [_only_world(self._batch.state)]
        self.cursor = 0
        self._held = [self._batch.held]
        if self.blend is not None:
            self.hold(self.blend)

    def _seat(self, cast: Cast) -> Seating:
        trained = {name: load_trained(name) for name in cast.names if name not in SCRIPTED}
        task = self._make_task(json.dumps(self._choose_task(cast.game, trained)))
        seating = Seating(task, [], [], {})
        for side, name in enumerate(cast.names[: 1 + task.is_game]):
            seating.labels.append(f"{name}, step {trained[name].step:,}" if name in trained else name)
            try:
                seating.players.append(SCRIPTED[name] if name in SCRIPTED else seat(name, trained[name], task, side))
            except DohyoError as error:
                seating.misfits[side] = str(error)
        return seating

    def _stand_in(self, cast: Cast, task: HumanoidTask, sides: list[int]) -> str:
        """The name of a policy that can play those sides. It is a shipped policy if possible, or else `still`."""
        game = task.settings.name
        experts = [name for name in SHIPPED if name != PUSHER and load_trained(name).task["name"] == game]
        for candidate in [*experts, PUSHER]:
            red, blue = (candidate if side in sides else name for side, name in enumerate(cast.names))
            with contextlib.suppress(DohyoError):
                seating = self._seat(cast._replace(names=(red, blue)))
                if seating.task.settings.name == game and not seating.misfits:
                    return candidate
        return "still"

    def _build(self, settings: str) -> HumanoidTask:
        task = arena.make(engine=self._engine, max_worlds=1, **json.loads(settings))
        if not isinstance(task, HumanoidTask):
            raise DohyoError(f"The task {task.settings.name!r} has no scene, so there is nothing to watch.")
        return task


def _tempered(player: Player, beta: Sampling, side: int) -> Player:
    try:
        return temper(player, beta)
    except DohyoError as error:
        raise DohyoError(f"{SIDES[side]}: {error}") from None


def games() -> list[str]:
    return [name for name in arena.TASKS if issubclass(arena.TASKS[name], HumanoidTask)]


def policies_to_offer(given: Sequence[str]) -> list[str]:
    """The policies in the menu: the given ones and the runs in `runs/`, with snapshots, and then the built-in ones."""
    runs = [str(path) for path in sorted(children(Path("runs"))) if RunFolder(path).record_file.exists()]
    names = []
    for name in [*given, *runs]:
        is_run = RunFolder(name).record_file.exists()
        names += [name, *(f"{name}@{share}%" for share in (75, 50, 25, 0) if is_run)]
    return list(dict.fromkeys([*names, *SHIPPED, *SCRIPTED]))


def wait_for_policy(name: str) -> None:
    """If `name` is a run that has only just started, waits until it has saved a policy."""
    folder = RunFolder(name)
    if folder.read_record() and not folder.latest_policy.exists():
        _log.info("Waiting for %s to save its first policy.", folder.path)
        while not folder.latest_policy.exists():
            time.sleep(1)


def _only_world(state: State) -> State:
    return trees.take(state, (0, ...))


@functools.partial(jax.jit, static_argnums=0)
def _holding(task: _HoldsLatents, state: State, latent: Array, seconds: float) -> State:
    return task.holding(state, latent, seconds)


@functools.partial(jax.jit, static_argnums=0)
def _extras(task: HumanoidTask, world: Any) -> tuple[dict[str, Array], Array | None]:
    return task.marks(world), task.ghost(world)
