"""The subject of a study: a vision-language-action model or any other policy. It may run on its own device."""

import fnmatch
import functools
import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from agents import SCRIPTED, Policy
from agents.networks.attention import Entities
from agents.policies.controller import Controller
from agents.policies.stacking import memory_in, nothing_held
from agents.vla import VLA, VLAS, Percept
from agents.vla.guide import KIND, Guide
from arena.mdp.commands import MOVES
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.protocol import Observation
from arena.observations import observations
from arena.scene.players import Players
from arena.utils import archives, trees
from arena.utils.errors import DohyoError
from selfplay.config.control import ControlSettings
from selfplay.evaluation import stepping
from selfplay.store import shipped
from selfplay.store.players import PUSHER, load_trained, seat, showing_for
from selfplay.study.config import StudyConfig
from selfplay.utils.files import absolute


class Turn(NamedTuple):
    """One control step of a batch of episodes, on the host."""

    obs: Observation
    numbers: np.ndarray
    step: int
    live: np.ndarray
    """The indices of the worlds whose episodes have not ended."""


class Actor(Protocol):
    """Controls some of the seats in one batch of episodes."""

    def decide(self, turn: Turn, images: np.ndarray | None, instructions: list[str]) -> dict[str, Any]:
        """The data to log: the `activations` and any `move`, with one row for each live world."""
        ...

    def act(self, turn: Turn, action: np.ndarray) -> np.ndarray:
        """Returns `action`, which covers all players, with this actor's own actions written into its seats."""
        ...


class Subject:
    """The policy and its opponent, loaded once for all phases."""

    def __init__(self, config: StudyConfig) -> None:
        self._config = config
        self._model = load_model(config)
        self._load = functools.cache(load_trained)
        self._stored = None if self._model or config.policy in SCRIPTED else self._load(config.policy)
        self._controller = None
        self._opponent = config.opponent or (PUSHER if self._model else config.policy)
        if self._model:
            self._controller = ControlSettings(controller=config.controller).build(load_trained(config.controller))
            if self._controller.table != MOVES:
                raise DohyoError(f"{config.controller} can't be the controller: it doesn't make the table's moves.")

    @property
    def sees(self) -> bool:
        return self._model is not None

    @property
    def task(self) -> dict[str, Any]:
        """The settings of the subject's default task."""
        return self._stored.task if self._stored else {"name": "errand"}

    @property
    def fingerprint(self) -> str:
        """A hash of the weights of Dohyo's own policies.

        It keeps a study from resuming with a policy that has changed.
        """
        trained = [self._stored, self._load(self._opponent) if self._config.opponent not in {"", *SCRIPTED} else None]
        weights = [self._model.params if isinstance(self._model, Guide) else None, self._controller]
        leaves = jax.tree.leaves([weights, [each and each.policy for each in trained]])
        return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in leaves)).hexdigest()

    def showing(self, task: HumanoidTask) -> HumanoidTask:
        """The task, showing all that the subject, its controller and any opponent read."""
        has_opponent = task.num_players > 1 and self._opponent not in SCRIPTED
        return showing_for(task, self._stored, self._controller, self._load(self._opponent) if has_opponent else None)

    def cast(self, task: HumanoidTask) -> Callable[[int], list[Actor]]:
        """Checks that all players fit `task`. It returns a function that makes their actors, with the subject first."""
        config = self._config
        stored = self._stored
        if config.seat >= task.num_players:
            raise DohyoError(
                f"The task {task.settings.name!r} has {task.num_players} seats, counted from 0,"
                f" so there is no seat {config.seat}."
            )
        own = np.arange(task.num_players) == config.seat
        others = [] if own.all() else [self._player(self._opponent, task)]

        def opponents(worlds: int) -> list[Actor]:
            return [_Playing(task, config, player, None, ~own, worlds) for player in others]

        if self._model and (controller := self._controller):
            try:
                controller.spaces(task.spaces)
            except DohyoError as error:
                raise DohyoError(f"{config.controller} can't be the controller in this task: {error}") from None
            model = self._model
            return lambda worlds: [_Steering(task, config, model, controller, worlds), *opponents(worlds)]
        player = jax.device_put(self._player(config.policy, task), config.model.jax_device())
        policy = stored and getattr(player, "top", player).for_role(task.roles[config.seat])
        return lambda worlds: [_Playing(task, config, player, policy, own, worlds), *opponents(worlds)]

    def _player(self, name: str, task: HumanoidTask) -> Any:
        return SCRIPTED[name] if name in SCRIPTED else seat(name, self._load(name), task)


def load_model(config: StudyConfig) -> VLA | None:
    """Loads the studied vision-language-action model. It returns None if the policy is of another kind."""
    kind, colon, name = config.policy.partition(":")
    if colon and kind in VLAS:
        return VLAS[kind](name, config.model)
    path = guide_file(config.policy)
    return Guide.load(path).on(config.model.jax_device()) if path else None


def guide_file(name: str) -> Path | None:
    if (usual := shipped.usual_name(name)) in shipped.GUIDES:
        return shipped.FOLDER / shipped.GUIDES[usual]
    path = absolute(name)
    return (
        path if path.suffix.lower() == ".npz" and path.is_file() and archives.kind_of(path, "policy") == KIND else None
    )


class _Playing:
    def __init__(
        self,
        task: HumanoidTask,
        config: StudyConfig,
        player: Any,
        policy: Policy | None,
        seats: np.ndarray,
        worlds: int,
    ) -> None:
        self._task = task
        self._config = config
        self._player = player
        self._policy = policy
        self._seats = np.tile(seats, (worlds, 1))
        self._key = np.asarray(jax.random.PRNGKey(config.seed))
        self._held: Any = np.asarray(nothing_held(player, worlds, len(seats)))

    def decide(self, turn: Turn, images: np.ndarray | None, instructions: list[str]) -> dict[str, Any]:
        if self._policy is None:
            return {}
        own = trees.take(turn.obs, (slice(None), self._config.seat))
        memory = memory_in(self._player, self._held[:, self._config.seat], jnp.int32(turn.step))
        activations = jax.device_get(_activations(self._task, self._policy, own, np.asarray(memory)))
        return _chosen(trees.take(activations, turn.live), self._config)

    def act(self, turn: Turn, action: np.ndarray) -> np.ndarray:
        moment = self._key, turn.numbers, np.full_like(turn.numbers, turn.step)
        acted = stepping.act(self._task, self._player, turn.obs, *moment, self._seats, action, self._held)
        action, self._held = jax.device_get(acted)
        return action


class _Steering:
    def __init__(
        self, task: HumanoidTask, config: StudyConfig, model: VLA, controller: Controller, worlds: int
    ) -> None:
        self._task = task
        self._config = config
        self._model = model
        self._controller = controller
        self._moves = np.zeros((worlds, task.num_players), np.int32)
        at_rest = (
            np.zeros(size, "f") for size in (task.scene.model.nq, task.scene.model.nv, task.scene.model.nsensordata)
        )
        body = observations.own_body(Players.read(task.scene.model, task.joint_layout, *at_rest), task.joint_layout)
        self._body = [name for feature in body for name in feature.signs]

    def decide(self, turn: Turn, images: np.ndarray | None, instructions: list[str]) -> dict[str, Any]:
        assert images is not None
        own = np.asarray(turn.obs["state"])[turn.live, self._config.seat]
        features = self._task.spaces.features
        state = {name: own[:, features.index(name)] for name in self._body if name in features}
        action, activations = self._model.act(Percept(images, instructions, state))
        moves = np.asarray(action)
        if moves.shape != turn.live.shape or not np.isin(moves, range(len(MOVES.rows))).all():
            raise DohyoError(
                f"A model's action must be a row of the table of moves for each picture, and not {action!r:.200}."
            )
        if any(
            np.ndim(values) != 2 or len(values) != len(moves) or not np.size(values) for values in activations.values()
        ):
            raise DohyoError("Each of a model's activations needs the shape (pictures, units).")
        self._moves[turn.live, self._config.seat] = moves
        return {"move": moves.astype(np.int32)} | _chosen(activations, self._config)

    def act(self, turn: Turn, action: np.ndarray) -> np.ndarray:
        return np.asarray(_steer(self._task, self._controller, turn.obs, self._moves))


def _chosen(activations: Mapping[str, np.ndarray], config: StudyConfig) -> dict[str, np.ndarray]:
    patterns = config.log.activations
    for pattern in patterns:
        if pattern != "*" and not fnmatch.filter(activations, pattern):
            raise DohyoError(
                f"Nothing matches {pattern!r} in log.activations. The policy has: {', '.join(activations)}."
            )
    wanted = {name for pattern in patterns for name in fnmatch.filter(activations, pattern)}
    return {
        f"activations/{name.replace('/', '.')}": np.asarray(activations[name], np.float32) for name in sorted(wanted)
    }


@jax.jit(static_argnums=0)
def _activations(task: HumanoidTask, policy: Policy, obs: Observation, memory: Array) -> dict[str, Array]:
    features = policy.read(obs, task.spaces)
    return policy.activations(features, Entities.of(obs), policy.remember(memory, features))


@jax.jit(static_argnums=0)
def _steer(task: HumanoidTask, controller: Controller, obs: Observation, moves: Array) -> Array:
    """The controller's actions for every seat. The other actors then overwrite their own seats."""
    with jax.default_matmul_precision("highest"):
        return jnp.asarray(controller.act(obs, task.spaces, controller.command(moves)))
