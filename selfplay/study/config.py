"""A study's settings."""

from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from agents.vla import ModelSettings
from arena.camera import MAX_SIDE
from arena.scene.cues import CUES
from arena.utils.settings import Names, Settings, split_commas
from arena.wrappers.pixels import SIZE
from selfplay.config.config import MAX_SEED

MAX_PHASES, MAX_EPISODES = 12, 100_000
_Side = Annotated[int, Field(ge=16, le=MAX_SIDE)]


class Phase(Settings):
    name: Annotated[str, Field(min_length=1, max_length=100, coerce_numbers_to_str=True)] = "baseline"
    cues: Names = ()
    instruction: str | None = None
    """By default, the study's."""
    task: dict[str, Any] = {}
    """Laid over the study's."""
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
    buffer_size: int = Field(default=256, ge=1)
    """The rows that an episode keeps in memory before it writes them."""
    images: bool = False
    compression: Literal["png", "jpeg", "none"] = "png"
    """Of images."""
    quality: int = Field(default=85, ge=1, le=100)
    """Of JPEG."""
    activations: Names = ("*",)
    """Patterns of the names to keep. Only these are probed."""


class ReportSettings(Settings):
    alpha: float = Field(default=0.05, ge=0.01, le=0.5)
    """The most that the chance of any false alarm in a study may be."""
    clips: int = Field(default=1, ge=0, le=10)
    """Of each phase's worst episodes."""


class StudyConfig(Settings):
    seed: int = Field(default=0, ge=0, le=MAX_SEED)
    engine: str = "auto"
    episodes: int = Field(default=64, ge=1, le=MAX_EPISODES)
    """In each phase."""
    num_envs: int = Field(default=64, ge=1, le=4096)
    policy: str = "pretrained:guide"
    opponent: str = ""
    """Who takes a game's other seats. By default the policy itself or, against a model, `pusher`."""
    seat: int = Field(default=0, ge=0)
    """The player that is studied."""
    controller: str = "pretrained:steer"
    """What makes a model's moves."""
    repeat: int = Field(default=8, ge=1, le=1000)
    """The control steps from one picture, move and set of activations to the next."""
    instruction: str = "Go to the {target} target."
    image_size: Annotated[tuple[_Side, _Side], pydantic.BeforeValidator(split_commas)] = SIZE
    task: dict[str, Any] = {}
    """Laid over the policy's own, which for a model is `errand`."""
    phases: tuple[Phase, ...] = Field(default=(Phase(),), min_length=1, max_length=MAX_PHASES)
    model: ModelSettings = ModelSettings()
    log: LogSettings = LogSettings()
    report: ReportSettings = ReportSettings()

    @pydantic.field_validator("phases")
    @classmethod
    def _check_names(cls, phases: tuple[Phase, ...]) -> tuple[Phase, ...]:
        if len({phase.name for phase in phases}) < len(phases):
            raise ValueError("each phase needs a name of its own")
        return phases

    def told(self, phase: Phase) -> str:
        return self.instruction if phase.instruction is None else phase.instruction

    def differ_only_in_cues(self, one: Phase, other: Phase) -> bool:
        a, b = ((self.told(phase), phase.task, phase.blindfold) for phase in (one, other))
        return a == b and set(one.cues) != set(other.cues)
