"""The settings that choose what the actor and the critic observe."""

from collections.abc import Mapping
from typing import Annotated, Any

import pydantic
from pydantic import Field

from arena.utils.settings import Names, Settings, flatten

MAX_HISTORY = 64
FIXED_BY_TRAINING = ("actor", "critic", "drop", "history")
"""The settings that have no effect on a trained policy, which always observes the features that it was trained on."""
_DEVIATIONS = pydantic.TypeAdapter(dict[str, Annotated[float, Field(ge=0, le=20)]])


def _check_deviations(noise: dict[str, Any]) -> dict[str, Any]:
    _DEVIATIONS.validate_python(flatten(noise))
    return noise


class ObservationSettings(Settings):
    """A name stands for one entry, such as `up.z`, or for all the entries of a group, such as `up`."""

    actor: Names = ("default",)
    """The features that the policy observes, such as `default,last_action`. `dohyo features` lists a task's."""
    critic: Names = ()
    """The features that the critic observes, such as `privileged` or `actor,randomised`. None gives it the actor's."""
    drop: Names = ()
    """The features that are taken out of the actor's observation."""
    history: Annotated[int, Field(ge=1, le=MAX_HISTORY)] = 1
    """The number of control steps that the actor observes, counting the current one."""
    noise: Annotated[dict[str, Any], pydantic.AfterValidator(_check_deviations)] = {}
    """The standard deviation of the Gaussian noise on each named feature, in the units of the observation."""
    if_present: Names = ()
    """The names above that this task may lack. Dohyo fills it in when the settings carry over to another task."""

    @property
    def deviations(self) -> dict[str, float]:
        """`noise` under dotted names. The command line and recipes write `target.direction` as nested sections."""
        return _DEVIATIONS.validate_python(flatten(self.noise))

    def carry_over(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns what another task keeps of the settings `given` to a task that has these defaults."""
        defaults = self.to_dict()
        chosen = self.parse(defaults | dict(given), "task.observations")
        changed = {key: value for key, value in chosen.to_dict().items() if value != defaults[key]}
        lists = {"actor": chosen.actor, "critic": chosen.critic, "drop": chosen.drop, "noise": chosen.deviations}
        names = sorted({name for key, names in lists.items() if key in changed for name in names})
        return changed | {"if_present": names} if names else changed
