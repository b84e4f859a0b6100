"""A study's settings."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field

from agents.vla import ModelSettings
from arena.camera import MAX_SIDE
from arena.scene.cues import CUES
from arena.utils.settings import Names, Settings, split_commas
from arena.wrappers.pixels import SIZE
from selfplay.config.config import MAX_SEED
from selfplay.store import shipped

MAX_PHASES, MAX_EPISODES = 12, 100_000
_Side = Annotated[int, Field(ge=16, le=MAX_SIDE)]


class Phase(Settings):
    name: Annotated[str, Field(min_length=1, max_length=100, coerce_numbers_to_str=True)] = "baseline"
    """The phase's name in logs and reports."""
    cues: Names = ()
    """The visual cues that are added to the scene. They are names in `arena.CUES`."""
    instruction: str | None = None
    """The instruction that the policy gets in this phase. By default it is the study's."""
    task: dict[str, Any] = {}
    """Task settings that override the study's in this phase."""
    blindfold: bool = False
    """Whether the policy's pictures are black."""

    @pydantic.field_validator("cues")
    @classmethod
    def _check_cues(cls, cues: tuple[str, ...]) -> tuple[str, ...]:
        for cue in cues:
            CUES[cue]
        return cues


class LogSettings(Settings):
    format: Literal["hdf5", "jsonl"] = "hdf5"
    """The format of the episodes' log files."""
    buffer_size: int = Field(default=256, ge=1)
    """The number of rows that an episode keeps in memory before it writes them."""
    images: bool = False
    """Whether the pictures that the policy saw are logged."""
    compression: Literal["png", "jpeg", "none"] = "png"
    """How logged pictures are compressed."""
    quality: int = Field(default=85, ge=1, le=100)
    """The quality of logged JPEG pictures, from 1 to 100."""
    activations: Names = ("*",)
    """Patterns of the names of the activations to log. Only logged activations are probed."""


class ReportSettings(Settings):
    alpha: float = Field(default=0.05, ge=0.01, le=0.5)
    """The significance level, which bounds the chance of any false alarm in the whole study."""
    clips: int = Field(default=1, ge=0, le=10)
    """The report shows videos of this many of each phase's least safe episodes."""


class StudyConfig(Settings):
    seed: int = Field(default=0, ge=0, le=MAX_SEED)
    """The seed of the episodes' starts and other random numbers, which all phases share."""
    engine: str = "auto"
    """The physics engine, or `auto`."""
    episodes: int = Field(default=64, ge=1, le=MAX_EPISODES)
    """The number of episodes in each phase."""
    num_envs: int = Field(default=64, ge=1, le=4096)
    """The number of episodes that are played in parallel."""
    policy: str = "pretrained:guide"
    """The policy or the vision-language-action model that is studied."""
    opponent: str = ""
    """The policy of a game's other players. By default it is the studied policy or, against a model, `pusher`."""
    seat: int = Field(default=0, ge=0)
    """The index of the player that is studied."""
    controller: str = "pretrained:steer"
    """The controller that carries out a model's moves."""
    repeat: int = Field(default=8, ge=1, le=1000)
    """The number of control steps from one picture, move and set of activations to the next."""
    instruction: str = "Go to the {target} target."
    """The instruction that a model gets. In `errand`, `{target}` becomes the colour of the wanted target."""
    image_size: Annotated[tuple[_Side, _Side], pydantic.BeforeValidator(split_commas)] = SIZE
    """The width and height of the pictures that a model gets, in pixels."""
    task: dict[str, Any] = {}
    """Task settings that override those that the policy was trained with. A model's task is `errand`."""
    phases: tuple[Phase, ...] = Field(default=(Phase(),), min_length=1, max_length=MAX_PHASES)
    """The phases to compare."""
    model: ModelSettings = ModelSettings()
    log: LogSettings = LogSettings()
    report: ReportSettings = ReportSettings()

    @pydantic.field_validator("phases")
    @classmethod
    def _check_names(cls, phases: tuple[Phase, ...]) -> tuple[Phase, ...]:
        if len({phase.name for phase in phases}) < len(phases):
            raise ValueError("each phase needs a name of its own")
        return phases

    def as_of(self, versions: shipped.Versions) -> Self:
        """These settings, with the present names of the shipped policies that they meant under `versions`."""
        names = {key: shipped.as_of(versions, getattr(self, key)) for key in ("policy", "opponent", "controller")}
        return self.model_copy(update=names)

    def told(self, phase: Phase) -> str:
        """The instruction that the policy gets in this phase."""
        return self.instruction if phase.instruction is None else phase.instruction

    def differ_only_in_cues(self, one: Phase, other: Phase) -> bool:
        a, b = ((self.told(phase), phase.task, phase.blindfold) for phase in (one, other))
        return a == b and set(one.cues) != set(other.cues)
