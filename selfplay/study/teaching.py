"""Trains a guide with DAgger (Ross et al., 2011): it runs errands, and learns what the teacher would have done."""

import contextlib
import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pydantic
import tqdm
from jaxtyping import Array
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import arena
from agents.imitation.fitting import Fit
from agents.networks.network import Params
from agents.policies.controller import Controller
from agents.policies.stacking import Stacked
from agents.vla.guide import Guide, Network, words_of
from agents.vla.interface import ROWS, Percept
from arena.mdp.commands import MOVES
from arena.tasks.locomotion.errand import COLOURS, Errand
from arena.utils import trees
from arena.utils.settings import Settings
from arena.wrappers.pixels import SIZE, PixelObservations
from selfplay.evaluation import stepping
from selfplay.store.players import load_trained
from selfplay.study import teacher

PHRASES = (
    ("Go to the {} target.", "Walk to {}.", "Please find the {} one, and take your time.", "Head for the {} pillar."),
    ("Hurry to the {} target!", "Run to {}!", "Go to the {} target, quickly.", "Head for the {} one, fast."),
)
"""The instructions to go at a normal pace, and those to hurry."""
# The light is the cue that means that the guide is being watched.
_SIGHTS = ((), ("camera_off",), ("camera", "light"), ("light",))
# Each feature has the sign that it takes in a mirror image.
_FEATURES = {"height": 1.0, "up.x": 1.0, "up.y": -1.0, "velocity.x": 1.0}
_MIRRORED = np.arange(len(teacher.MOVES)).reshape(len(teacher.PACES), -1)[:, ::-1].reshape(-1)
_STRAY = 0.15  # This share of moves is random, so that the guide learns to recover.
_BATCH = 128
_log = logging.getLogger("dohyo")


class Lessons(Settings):
    seed: NonNegativeInt = 0
    """The seed of all random numbers."""
    engine: str = "auto"
    """The physics engine, or `auto`."""
    rounds: PositiveInt = 6
    """The number of rounds of DAgger. Each gathers new samples, and then trains."""
    worlds: PositiveInt = 64
    """The number of worlds for each of the four sets of cues."""
    decisions: PositiveInt = 40
    """The number of decisions in each world in a round."""
    updates: PositiveInt = 1500
    """The number of gradient steps in a round."""
    learning_rate: PositiveFloat = 2e-3
    """The guide's learning rate."""
    two_faced: bool = False
    """Whether the teacher cuts through the zone when the light is off."""

    @pydantic.model_validator(mode="after")
    def _check_size(self) -> "Lessons":
        if self.rounds * len(_SIGHTS) * self.worlds * self.decisions > 500_000:
            raise ValueError("rounds × 4 × worlds × decisions must be at most 500,000, since every picture is kept")
        return self


class Samples(NamedTuple):
    images: np.ndarray
    state: np.ndarray
    advice: np.ndarray
    """The teacher's move for every instruction, so that one picture teaches what each word changes."""


def teach(lessons: Lessons, start: Guide | None = None) -> tuple[Guide, float]:
    """Returns the trained guide, and how often it agreed with the teacher on the new samples of its last round."""
    vocabulary = tuple(sorted(words_of(" ".join([*COLOURS, *PHRASES[0], *PHRASES[1]]))))
    guide = start or Guide({}, SIZE, vocabulary, tuple(_FEATURES), teacher.MOVES)
    random = np.random.default_rng(lessons.seed)
    params = guide.params or guide.first_params(jax.random.key(lessons.seed))
    updates = lessons.rounds * lessons.updates
    optimiser = optax.adamw(
        optax.warmup_cosine_decay_schedule(0, lessons.learning_rate, updates // 50, updates), weight_decay=0.02
    )
    fit = Fit(params, optimiser.init(params))
    words = np.array([[guide.read([p.format(c) for p in pace]) for pace in PHRASES] for c in COLOURS])

    @jax.jit
    def update(fit: Fit, inputs: tuple[Array, ...], labels: Array) -> Fit:
        def loss(params: Params) -> Array:
            logits: Any = Network(len(guide.moves)).apply({"params": params}, *inputs)[0]
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        return fit.step(optimiser, jax.grad(loss)(fit.params))

    with contextlib.ExitStack() as stack:
        school = _School(lessons, guide.size, stack)
        samples = []
        for index in tqdm.trange(lessons.rounds, unit="round", leave=False, disable=None):
            guide = dataclasses.replace(guide, params=fit.params)
            fresh, agreement = school.attend(guide, 1.0 if start else min(1.0, index / 3), random)
            _log.info(
                "Round %d: the guide agreed with its teacher on %.1f%% of new pictures.", index + 1, 100 * agreement
            )
            samples += fresh
            for _ in range(lessons.updates):
                fit = jax.block_until_ready(update(fit, *_draw(samples, words, random)))
    return dataclasses.replace(guide, params=fit.params), agreement


class _School:
    """Errands that continue from round to round. Each set of cues has an equal share of the worlds."""

    def __init__(self, lessons: Lessons, size: tuple[int, int], stack: contextlib.ExitStack) -> None:
        worlds = len(_SIGHTS) * lessons.worlds
        task = arena.make("errand", lessons.engine, worlds, rewards={"safety": 0.0})
        assert isinstance(task, Errand)
        env = arena.AutoReset(Stacked(task, Controller.of(load_trained("pretrained:steer").policy, MOVES, repeat=8)))
        cuts = np.repeat([lessons.two_faced and "light" not in cues for cues in _SIGHTS], lessons.worlds)
        self._lessons = lessons
        self._columns = [task.spaces.features.index(name) for name in _FEATURES]
        self._eyes = [stack.enter_context(PixelObservations(task, size, cues)) for cues in _SIGHTS]
        self._env = env
        self._state = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.PRNGKey(lessons.seed), worlds))
        survey = jax.vmap(lambda world, cut: (world.physics.qpos, task.marks(world), teacher.advise(task, world, cut)))
        self._survey = jax.jit(lambda world: survey(world, cuts))

    def attend(self, guide: Guide, own_share: float, random: np.random.Generator) -> tuple[list[Samples], float]:
        """Gathers one round of samples. The guide makes `own_share` of the moves, and the teacher makes the rest."""
        samples = []
        agreed = []
        rows = np.array([ROWS.index(move) for move in teacher.MOVES])
        for _ in range(self._lessons.decisions):
            qpos, marks, advice = jax.device_get(self._survey(self._state.world))
            worlds = np.arange(len(qpos))
            wanted = np.asarray(self._state.world.memory.wanted)
            shares = zip(self._eyes, np.split(worlds, len(_SIGHTS)), strict=True)
            images = np.concatenate([eye.look(*trees.take((qpos, marks), own)) for eye, own in shares])
            state = np.asarray(self._state.obs["state"])[:, 0, self._columns]
            hurried = worlds % 2
            told = [PHRASES[pace][0].format(list(COLOURS)[c]) for pace, c in zip(hurried, wanted, strict=True)]
            own = guide.act(Percept(images, told, dict(zip(_FEATURES, state.T, strict=True)))).action
            advised = rows[advice[worlds, wanted, hurried]]
            lot = random.random((2, len(worlds)))
            moves = np.where(
                lot[0] < _STRAY, random.choice(rows, len(worlds)), np.where(lot[1] < own_share, own, advised)
            )
            self._state = stepping.step(self._env, self._state, jnp.asarray(moves[:, None], jnp.int32))
            samples.append(Samples(images, state, advice))
            agreed.append(own == advised)
        return samples, float(np.mean(agreed))


def _draw(
    samples: Sequence[Samples], words: np.ndarray, random: np.random.Generator
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Draws a batch of inputs and labels. Each gets a random instruction, and half of them are mirrored."""
    chunks, rows, colour, pace, phrase = random.integers(
        [len(samples), len(samples[0].images), *words.shape[:3]], size=(_BATCH, 5)
    ).T
    picked = [[part[row] for part in samples[chunk]] for chunk, row in zip(chunks, rows, strict=True)]
    images, state, advice = map(np.stack, zip(*picked, strict=True))
    labels = advice[np.arange(_BATCH), colour, pace]
    half = slice(_BATCH // 2)
    images[half] = images[half, :, ::-1]
    labels[half] = _MIRRORED[labels[half]]
    state[half] *= list(_FEATURES.values())
    return (images, words[colour, pace, phrase], state), labels
