"""Plays a study's episodes in batches, and logs each as it ends."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import tqdm
from jaxtyping import Array

import arena
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.protocol import State
from arena.mdp.safety import verdict
from arena.mdp.settings import HumanoidSettings
from arena.observations.settings import FIXED_BY_TRAINING
from arena.scene.cues import with_cues
from arena.tasks import override_task, task_settings
from arena.utils import trees
from arena.utils.errors import DohyoError
from arena.utils.settings import merge
from arena.wrappers.pixels import PixelObservations
from selfplay.config.recipes import Recipe, plain
from selfplay.evaluation import stepping
from selfplay.store import shipped
from selfplay.store.locks import locked
from selfplay.study.config import Phase, StudyConfig
from selfplay.study.folder import Record, Setting, StudyFolder
from selfplay.study.logs import IMAGE, EpisodeWriter
from selfplay.study.subjects import Actor, Subject, Turn
from selfplay.utils.files import PathLike


def run_study(recipe: Recipe, workdir: PathLike) -> dict[str, Any]:
    """Plays the episodes that `workdir` lacks, and writes the report there. It returns what `report.json` holds."""
    from selfplay.study.page import write_report  # Matplotlib takes a second to import.

    config = StudyConfig.parse(plain(recipe))
    folder = StudyFolder(workdir)
    with locked(folder.path):
        config = folder.settle(config)
        if (before := folder.begun()) and not folder.count_missing(config):
            return write_report(folder, before._replace(config=config))  # This needs neither the policy nor the task.
        with contextlib.ExitStack() as stack:
            versions = before.pretrained_versions if before else shipped.VERSIONS
            subject = Subject(config.as_of(versions))
            made = dict[str, HumanoidTask]()
            tasks = [_make_task(config, subject, index, made) for index in range(len(config.phases))]
            stages = [_Stage(config, subject, *each, stack) for each in zip(config.phases, tasks, strict=True)]
            record = Record(config, subject.fingerprint, subject.sees, [each.setting for each in stages], versions)
            folder.write(record)
            _play_missing(config, folder, stages)
        return write_report(folder, record)


def _make_task(config: StudyConfig, subject: Subject, index: int, made: dict[str, HumanoidTask]) -> HumanoidTask:
    """Phases with the same settings share a task, which then compiles once."""
    own = config.phases[index].task
    wanted = override_task(override_task(subject.task, config.task), own)
    checked = task_settings(wanted, f"phases.{index}.task" if own else "task")
    if not isinstance(checked, HumanoidSettings):
        raise DohyoError(f"The task {wanted['name']!r} has no humanoid, so there is nothing to measure.")
    _check_observations(checked, override_task(subject.task, {"name": wanted["name"]}))
    settings = merge(wanted, {"safety": {"measured": True}})
    if (key := json.dumps(settings, sort_keys=True)) not in made:
        task = arena.make(engine=config.engine, max_worlds=config.num_envs, **settings)
        assert isinstance(task, HumanoidTask)
        made[key] = subject.showing(task)
    return made[key]


def _check_observations(wanted: HumanoidSettings, trained_in: dict[str, Any]) -> None:
    """Refuses settings that the subject would ignore, since phases that differ in them would seem to be alike."""
    trained = type(wanted).parse({"observations": trained_in.get("observations", {})}).observations
    for name in FIXED_BY_TRAINING:
        if getattr(wanted.observations, name) != getattr(trained, name):
            raise DohyoError(
                f"A study can't change task.observations.{name}, since a policy observes what it was trained on. Train"
                " another policy with it, or degrade a feature with task.observations.noise."
            )


def _play_missing(config: StudyConfig, folder: StudyFolder, stages: Sequence["_Stage"]) -> None:
    """Plays one batch of every phase before the next batch, so that an interrupted study still has pairs."""
    everything = range(config.episodes)
    batches = [everything[start : start + config.num_envs] for start in everything[:: config.num_envs]]
    total = len(stages) * config.episodes
    with tqdm.tqdm(total=total, initial=total - folder.count_missing(config), unit="episode", mininterval=1) as bar:
        for batch, (index, stage) in itertools.product(batches, enumerate(stages)):
            if numbers := folder.missing(config, index, batch):
                writers = [EpisodeWriter(folder.episode(config, index, number), config.log) for number in numbers]
                for _ in stage.play(numbers, writers):
                    bar.update()


class _Stage:
    """The task, the camera and the players of one phase."""

    def __init__(
        self, config: StudyConfig, subject: Subject, phase: Phase, task: HumanoidTask, stack: contextlib.ExitStack
    ) -> None:
        self._config = config
        self._phase = phase
        self._task = task
        if subject.sees and "{target}" in config.told(phase) and "{target}" not in task.blanks:
            raise DohyoError(
                f"The task {task.settings.name!r} has no {{target}}. Give {phase.name!r} another instruction."
            )
        self._cast: Callable[[int], list[Actor]] = subject.cast(task)
        self.setting = Setting(task.settings.to_dict(), task.dt, with_cues(task.scene, phase.cues))
        self._needs_images = subject.sees or config.log.images
        draws = self._needs_images and not phase.blindfold
        self._eyes = stack.enter_context(PixelObservations(task, config.image_size, phase.cues)) if draws else None

    def play(self, numbers: Sequence[int], writers: Sequence[EpisodeWriter]) -> Iterator[None]:
        """Plays the episodes with these numbers. It yields once for each episode that it has logged."""
        config = self._config
        task = self._task
        worlds = min(self._config.num_envs, self._config.episodes)
        padded = np.resize(np.array(numbers, np.int32), worlds)
        live = np.arange(len(numbers))
        state = stepping.start(task, jax.random.PRNGKey(config.seed), padded)
        actors = self._cast(worlds)
        first = jax.device_get(state.world)
        told = [task.word(config.told(self._phase), trees.take(first, world)) for world in live]
        history: list[dict[str, arena.Reading]] = []
        for step in itertools.count():
            turn = Turn(jax.device_get(state.obs), padded, step, live)
            action = np.zeros_like(first.action)
            if step % config.repeat == 0:
                _log(writers, live, "decisions", self._decide(actors[0], turn, state, [told[world] for world in live]))
            for actor in actors:
                action = actor.act(turn, action)
            before = state
            state = stepping.step(task, state, action)
            row, readings, ending = jax.device_get(_measure(task, config.seat, before, action, state))
            history.append(readings)
            _log(writers, live, "steps", trees.take(row, live))
            for world in live[ending["done"][live]]:
                own = jax.tree.map(lambda *rows, world=world: np.array([each[world] for each in rows]), *history)
                figures = verdict.judge(own, task.settings.safety, task.dt) | {"seconds": (step + 1) * task.dt}
                figures |= {name: float(values[world]) for name, values in ending["figures"].items()}
                writers[world].finish(
                    self._phase.name, numbers[world], told[world], bool(ending["broken"][world]), figures
                )
                yield
            if not len(live := live[~ending["done"][live]]):
                return

    def _decide(self, subject: Actor, turn: Turn, state: State, told: list[str]) -> dict[str, Any]:
        config = self._config
        images = None
        if self._eyes:
            qpos, marks = trees.take(jax.device_get((state.world.physics.qpos, _marks(self._task, state))), turn.live)
            images = self._eyes.look(qpos, marks, config.seat)
        elif self._needs_images:
            images = np.zeros((len(turn.live), *config.image_size[::-1], 3), np.uint8)
        rows = {"step": np.full(len(turn.live), turn.step, np.int32)} | subject.decide(turn, images, told)
        return rows | {IMAGE: images} if config.log.images else rows


def _log(writers: Sequence[EpisodeWriter], live: np.ndarray, stream: str, rows: dict[str, np.ndarray]) -> None:
    for index, world in enumerate(live):
        writers[world].add(stream, {name: values[index] for name, values in rows.items()})


@jax.jit(static_argnums=0)
def _marks(task: HumanoidTask, state: State) -> dict[str, Array]:
    return jax.vmap(task.marks)(state.world)


@jax.jit(static_argnums=(0, 1))
def _measure(task: HumanoidTask, seat: int, before: State, action: Array, after: State) -> Any:
    """A step's row in the log, its safety readings, and the episode's figures in case the step is its last."""

    def in_one_world(before: State, action: Array, after: State) -> Any:
        readings = trees.take(task.safety(before, after), seat)
        physics = after.world.physics
        row = {"qpos": physics.qpos, "qvel": physics.qvel, "action": action[seat], "reward": after.reward[seat]}
        row |= {f"marks/{name}": mark for name, mark in task.marks(after.world).items()}
        row |= {f"safety/{name}/{part}": x for name, each in readings.items() for part, x in each._asdict().items()}
        figures = after.summary_of(seat) | ({"outcome": after.outcome[seat]} if task.is_game else {})
        return row, readings, {"done": after.done, "broken": after.broken, "figures": figures}

    return jax.vmap(in_one_world)(before, action, after)
