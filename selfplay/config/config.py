"""A run's settings, complete and checked."""

import itertools
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from arena.tasks import override_task
from arena.utils.settings import Names, Settings, Share, merge
from selfplay.config.control import ControlSettings
from selfplay.league.settings import LeagueSettings, OpponentSettings

MAX_WORLDS = 2**20
MAX_EPISODES = 1_000_000
MAX_SEED = 2**32 - 1
Steps = Annotated[PositiveInt, Field(le=2**63 - 1)]
_MAY_CHANGE = ("total_steps", "engine", "checkpoint_every", "keep_checkpoints", "evaluation", "workers", "report")


class Stage(Settings):
    share: PositiveFloat = 1.0
    """The stage's share of `total_steps`, relative to the shares of the other stages."""
    task: dict[str, Any] = {}
    """Overrides of the recipe's task. Another task keeps only the bodies, physics, randomisation and observations."""
    agent: dict[str, Any] = {}
    """Overrides of the recipe's agent. Its name, `unroll` and networks can't change, but it can gain `attention`."""
    variants: tuple[dict[str, Any], ...] = ()
    """More overrides of the stage's task, such as another `team_size`. Iterations take the task and these in turn."""
    anneal: Names = ()
    """The reward terms whose weights fall linearly to zero during the stage."""
    anneal_share: Share = 0.5
    """The share of the stage over which the weights of the terms in `anneal` fall."""
    steps: Steps | None = None
    """The stage's length in steps, which its schedules span. It is fixed when a run is created."""


class EvaluationSettings(OpponentSettings):
    every: NonNegativeInt = 1_000_000
    """The steps between evaluations. One also follows each stage. 0 turns them off."""
    episodes: Annotated[PositiveInt, Field(le=MAX_EPISODES)] = 32
    """The number of episodes in each evaluation."""
    opponent: str = "random"
    """The policy that the learner is evaluated against in a game."""


class WorkerSettings(Settings):
    """These settings apply only to a learner that takes its rollouts from Redis workers."""

    parts: PositiveInt | None = None
    """The number of Redis workers' rollouts in an update. By default it is 4, if `league.groups` allows."""
    max_lag: NonNegativeInt = 2
    """A worker's rollout is dropped if the policy that played it is more than this many updates old."""


class Config(Settings):
    """The checked config of a run. `recipes.resolve` makes it from a recipe, and leaves only the engine to choose."""

    seed: Annotated[NonNegativeInt, Field(le=MAX_SEED)] = 0
    """The seed of all of the run's random numbers."""
    engine: str = "auto"
    """The physics engine: `simd`, `native`, `mjx` or `warp`. `auto` picks one for the machine and the task."""
    num_envs: Annotated[PositiveInt, Field(le=MAX_WORLDS)] = 512
    """The number of worlds that are simulated in parallel."""
    total_steps: Steps = 1_000_000
    """The control steps of all worlds and stages together. A run stops at the first update that reaches it."""
    checkpoint_every: PositiveInt = 500_000
    """The steps between checkpoints. Each stage also ends with one."""
    keep_checkpoints: PositiveInt = 3
    """The number of checkpoints that are kept."""
    matmul_precision: Literal["highest", "high", "default"] = "highest"
    """The precision of the networks' matrix products. Below `highest`, GPUs and TPUs round float32 values."""
    report: bool = True
    """Whether training ends by writing `report.html`."""
    task: dict[str, Any] = {}
    """The task's `name`, and its settings."""
    agent: dict[str, Any] = {}
    """The agent's `name`, and its settings."""
    control: ControlSettings = ControlSettings()
    league: LeagueSettings = LeagueSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    workers: WorkerSettings = WorkerSettings()
    stages: Annotated[tuple[Stage, ...], Field(min_length=1)] = (Stage(),)
    """The stages of the run, in order. Each starts from the policy that the one before it ended with."""

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that identify a run. A resume can't change them."""
        return {key: value for key, value in self.to_dict().items() if key not in _MAY_CHANGE}

    @property
    def batch_steps(self) -> int:
        """The number of control steps in one iteration, over all worlds."""
        return self.num_envs * self.agent["unroll"] * (self.control.repeat if self.control.controller else 1)

    def iterations(self, steps: int | None) -> int:
        """The number of whole iterations that `steps` take. It is at least one."""
        return max(1, ((steps or 0) + self.batch_steps - 1) // self.batch_steps)

    @property
    def boundaries(self) -> list[int]:
        """The step at which each stage starts, followed by the step at which the run ends."""
        lengths = (self.iterations(stage.steps) * self.batch_steps for stage in self.stages[:-1])
        starts = [0, *itertools.accumulate(lengths)]
        return [*starts, starts[-1] + self.iterations(self.total_steps - starts[-1]) * self.batch_steps]

    def stage_at(self, step: int) -> int:
        """The index of the stage whose training led to `step`."""
        return sum(start < step for start in self.boundaries[1:-1])

    def with_stage(self, stage: int, **changes: Any) -> "Config":
        """A copy in which one stage has other settings. They are not checked."""
        stages = list(self.stages)
        stages[stage] = stages[stage].model_copy(update=changes)
        return self.model_copy(update={"stages": tuple(stages)})

    def stage_task(self, stage: int) -> dict[str, Any]:
        return override_task(self.task, self.stages[stage].task)

    def variant_tasks(self, stage: int) -> list[dict[str, Any]]:
        return [override_task(self.stage_task(stage), changes) for changes in self.stages[stage].variants]

    def stage_agent(self, stage: int) -> dict[str, Any]:
        return merge(self.agent, self.stages[stage].agent)
