"""Settings that make a run's policy command a frozen controller, in place of the task's own actions."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from agents.io.storage import StoredPolicy
from agents.policies.controller import Controller
from arena.mdp.commands import TABLES
from arena.utils.errors import DohyoError
from arena.utils.settings import Names, Settings


class ControlSettings(Settings):
    controller: str = ""
    """A frozen policy that carries out the learner's commands. If it has a controller itself, that one is used."""
    table: str = "moves"
    """The table of commands that the learner chooses from. If empty, the learner sets each command in [-1, 1]."""
    skills: Names = ()
    """The skills that the learner may choose, such as `guard,jab,mirrored-jab`. If empty, it has the whole table."""
    repeat: Annotated[PositiveInt, Field(le=1000)] = 8
    """The control steps for which a command is held."""

    @model_validator(mode="after")
    def _check_skills(self) -> Self:
        if self.skills and not self.controller:
            raise ValueError("skills chooses among a controller's skills, but controller names no policy")
        return self

    def build(self, named: StoredPolicy) -> Controller:
        """Builds the controller. `named` is the policy that the setting `controller` names."""
        table = TABLES[self.table] if self.table and named.controller is None else None
        try:
            controller = named.controller or Controller.of(named.policy, table, self.repeat)
            table = controller.table.only(self.skills) if self.skills else controller.table
        except DohyoError as error:
            raise DohyoError(f"{self.controller} can't be control.controller: {error}") from None
        return controller.replace(table=table, repeat=self.repeat)
