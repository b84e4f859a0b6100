"""The settings of a boxing bout."""

from typing import Annotated, Any, Self

import pydantic
from pydantic import NonNegativeFloat, PositiveFloat

import arena

_Gap = Annotated[float, pydantic.Field(ge=1.2)]  # metres. The arms of two boxers that start any closer overlap.


class BoxingSettings(arena.GameSettings):
    name: str = "boxing"
    body: arena.HumanoidSpec = arena.BODIES["agile"]
    # This is the physics of the imitation tasks, so that a controller that learned there moves the same way here.
    # It needs more contacts, since two flat feet take eight, and `simd` would then let a fist pass through its target.
    physics: arena.PhysicsSettings = arena.PhysicsSettings(substeps=4, contact_time=0.017, max_contacts=12)
    seconds: Annotated[PositiveFloat, pydantic.Field(le=86_400)] = 20.0
    rewards: dict[str, float] = {
        "result": 10.0,
        "points": 1.0,
        "punch": 0.5,
        "clinch": 0.1,
        "facing": 0.05,
        "closing": 1.0,
    }
    starts: dict[str, NonNegativeFloat] = {"face_off": 1.0}
    endings: tuple[str, ...] = ("fall", "ring_out", "foul", "clock")
    ring_size: PositiveFloat = 5.0
    """The length of a side of the square ring, in metres."""
    start_gap: tuple[_Gap, _Gap] = (1.2, 2.0)
    """The shortest and the longest distance between the boxers' pelvises at the start, in metres."""

    min_force: PositiveFloat = 30.0
    """The least force of a fist on the head or the torso that is a hit, in newtons, as the mean over a control step."""
    max_force: PositiveFloat = 500.0
    """The force beyond which a hit scores no more, in newtons."""
    torso_points: NonNegativeFloat = 1.0
    """The points for a hit of `max_force` on the torso. A weaker hit scores in proportion to its force."""
    head_points: NonNegativeFloat = 2.0
    """The points for a hit of `max_force` on the head."""
    min_speed: NonNegativeFloat = 1.0
    """The least speed toward the head or the torso, in m/s, with which a fist must arrive to score. 0 asks for none.

    It is relative to the boxer's own pelvis, so walking into the opponent with an arm held out scores nothing.
    """
    draw_back: NonNegativeFloat = 0.35
    """How far a fist must get from the centres of the head and the torso before it can score again, in metres."""
    clinch_distance: NonNegativeFloat = 0.4
    """The boxers clinch while the centres of their heads, torsos or pelvises are closer than this, in metres."""
    knock_down_seconds: PositiveFloat = 1.5
    """A fall within this many seconds of taking a hit is a knock-down. Any other fall is a slip."""

    deduction: NonNegativeFloat = 1.0
    """The points that a boxer loses for each second in which it runs away or turns its back. No score falls below 0."""
    max_gap: PositiveFloat = 1.3
    """The distance between the pelvises, in metres, beyond which a boxer must not retreat."""
    retreat_speed: NonNegativeFloat = 0.5
    """The speed away from the opponent, in m/s, above which a boxer beyond `max_gap` is running away."""
    max_turn: Annotated[float, pydantic.Field(gt=0, le=180)] = 110.0
    """The angle between the pelvis's heading and the opponent, in degrees, beyond which a boxer has turned its back."""
    charge_speed: PositiveFloat = 1.5
    """It is a foul to move toward the opponent faster than this in a clinch, in m/s."""
    kick_height: PositiveFloat = 0.5
    """It is a foul to have a foot higher than this, in metres, while the boxers touch."""

    fists: tuple[str, str] = ("left_hand", "right_hand")
    """The names of the bodies that are the left and the right fist. This and the next three settings serve robots."""
    feet: tuple[str, str] = ("left_foot", "right_foot")
    """The names of the bodies that are the two feet."""
    head: str = "head"
    """The name of the body that is the head."""
    torso: str = "torso"
    """The name of the body that is the torso."""

    @pydantic.field_validator("body", mode="before")
    @classmethod
    def _look_up_body(cls, body: Any) -> Any:
        return arena.BODIES[body] if isinstance(body, str) else body

    @pydantic.field_validator("fists", "feet", mode="before")
    @classmethod
    def _split_names(cls, names: Any) -> Any:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @pydantic.model_validator(mode="after")
    def _check_rules(self) -> Self:
        if self.min_force > self.max_force:
            raise ValueError(f"min_force ({self.min_force}) exceeds max_force ({self.max_force})")
        if max(self.start_gap) >= self.ring_size:
            raise ValueError(f"start_gap {self.start_gap} doesn't fit in a ring_size of {self.ring_size}")
        if len({*self.fists, self.head, self.torso}) < 4:
            raise ValueError("fists, head and torso must name four different bodies")
        return self
