"""The settings that all humanoid tasks have."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any, Self

import pydantic
from pydantic import NonNegativeFloat, PositiveFloat

from arena.bodies.body import BODIES, HumanoidSpec, by_name
from arena.bodies.robots import RobotSettings
from arena.mdp import overlays, parameters
from arena.mdp.protocol import TaskSettings
from arena.mdp.randomisation import RandomiseSettings
from arena.mdp.safety.measures import SafetySettings
from arena.observations.settings import ObservationSettings
from arena.scene.scene import PhysicsSettings
from arena.utils.settings import Names, Share

Seconds = Annotated[PositiveFloat, pydantic.Field(le=86_400)]
_log = logging.getLogger("dohyo")


class HumanoidSettings(TaskSettings):
    """The settings of any humanoid task.

    For `rewards`, `starts` and `endings`, a dict changes the defaults that it names, and a list replaces all of them.
    A dict in the place of a weight also gives the term's parameters. The three fields hold only the weights and names.
    """

    body: Annotated[HumanoidSpec, pydantic.BeforeValidator(by_name)] = BODIES["quick"]
    """The built-in humanoid: its settings, or the name of a registered body, such as `quick`, `full` or `agile`."""
    robot: RobotSettings = RobotSettings()
    """A robot from an MJCF file. If it names a file, the robot replaces `body`."""
    physics: PhysicsSettings = PhysicsSettings()
    """The time step, the contacts and the solver."""
    randomise: RandomiseSettings = RandomiseSettings()
    """Domain randomisation, which is drawn afresh for each episode."""
    observations: ObservationSettings = ObservationSettings()
    """What the actor and the critic observe."""
    seconds: Seconds = 10.0
    """The longest that an episode lasts, in seconds."""
    pose_noise: NonNegativeFloat = 0.1
    """The largest random offset of a joint from the stance at the start of an episode, in radians."""
    rewards: dict[str, float] = {}
    """The weight of each reward term. A weight of 0 drops the term. `NAME.PARAMETER` sets a term's parameter."""
    starts: dict[str, NonNegativeFloat] = {"centre": 1.0}
    """The relative probability of each way to start an episode."""
    bank: Names = ()
    """Replay files of this task, which fill a buffer of states that episodes can start from."""
    bank_share: Share = 0.7
    """The share of episodes that start from a state of `bank`, if it names any replays."""
    endings: Names = ("fall", "time_limit")
    """The rules that end an episode. They must include `clock` or `time_limit`. `NAME.PARAMETER` sets a parameter."""
    safety: SafetySettings = SafetySettings()
    """The safety measures and their thresholds."""
    _parameters: dict[str, parameters.Parameters] = pydantic.PrivateAttr(default_factory=dict)

    def parameters_of(self, key: str, name: str) -> dict[str, Any]:
        """Returns the parameters that the setting `key`, such as `rewards`, gives to one of its terms."""
        return self._parameters.get(key, {}).get(name, {})

    def to_dict(self) -> dict[str, Any]:
        plain = super().to_dict()
        return plain | {key: parameters.join(key, plain[key], given) for key, given in self._parameters.items()}

    @classmethod
    def parse(cls, overrides: Mapping[str, Any], section: str = "") -> Self:
        defaults = {key: cls.model_fields[key].get_default(call_default_factory=True) for key in overlays.KEYS}
        whole = {key: overlays.spell_out(key, defaults[key], overrides[key]) for key in defaults if key in overrides}
        settings = super().parse({**overrides, **whole}, section)
        starts = overrides.get("starts")
        if isinstance(starts, Mapping) and starts and defaults["starts"].keys().isdisjoint(starts):
            _log.warning(
                "A dict of starts adds to the task's own, so episodes also start from %s. A list replaces them: %s.",
                ", ".join(defaults["starts"]),
                [f"{name}={weight}" for name, weight in starts.items()],
            )
        return settings

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _set_parameters_apart(cls, data: Any, validate: pydantic.ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, Mapping):
            return validate(data)
        data = dict(data)
        found = {}
        for key in overlays.KEYS:
            plain, given = parameters.split(key, data.get(key, cls.model_fields[key].default))
            if not given:
                data |= {key: plain} if key in data else {}
                continue
            for name in given.keys() - set(plain):
                raise ValueError(f"{key}.{name} has parameters but no weight. Set {key}.{name}.weight too")
            data[key] = plain
            found[key] = parameters.as_json(given)
        settings = validate(data)
        settings._parameters = found
        return settings

    @pydantic.model_validator(mode="after")
    def _check_parts(self) -> "HumanoidSettings":
        if not any(self.starts.values()):
            raise ValueError("at least one of its starts needs a weight above 0")
        if not {"clock", "time_limit"} & set(self.endings):
            raise ValueError(
                "its endings must include clock or time_limit, or an episode may never end."
                " A list replaces the task's endings, and a dict such as {'fall': True} adds to them"
            )
        return self


class GameSettings(HumanoidSettings):
    """The settings of any game between two teams."""

    rival: RobotSettings = RobotSettings()
    """The second team's robot. If its `mjcf` is a file or `built-in`, the two teams can have different bodies."""
