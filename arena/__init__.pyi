from .autoreset import AutoReset
from .body import BODIES, HumanoidSpec
from .commands import TABLES, Table
from .errors import DohyoError
from .protocol import Mirror, Spaces, State, Style, Task, TaskSettings
from .style import Styled
from .tasks import TASKS, make
from .tasks.endings import ENDINGS, Ending
from .tasks.rewards import REWARDS
from .tasks.starts import STARTS

__all__ = [
    "BODIES",
    "ENDINGS",
    "REWARDS",
    "STARTS",
    "TABLES",
    "TASKS",
    "AutoReset",
    "DohyoError",
    "Ending",
    "HumanoidSpec",
    "Mirror",
    "Spaces",
    "State",
    "Style",
    "Styled",
    "Table",
    "Task",
    "TaskSettings",
    "make",
]
