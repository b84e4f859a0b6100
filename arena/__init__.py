"""The world: bodies, scenes, engines and tasks. It knows no learner."""

from arena.autoreset import AutoReset
from arena.body import BODIES, HumanoidSpec
from arena.errors import DohyoError
from arena.protocol import Mirror, Spaces, State, Task, TaskSettings
from arena.tasks import TASKS, make
from arena.tasks.endings import ENDINGS, Ending
from arena.tasks.rewards import REWARDS
from arena.tasks.starts import STARTS

__all__ = [
    "BODIES",
    "ENDINGS",
    "REWARDS",
    "STARTS",
    "TASKS",
    "AutoReset",
    "DohyoError",
    "Ending",
    "HumanoidSpec",
    "Mirror",
    "Spaces",
    "State",
    "Task",
    "TaskSettings",
    "make",
]
