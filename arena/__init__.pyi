from .autoreset import AutoReset
from .body import BODIES, HumanoidSpec
from .commands import TABLES, Table
from .cues import CUES
from .errors import DohyoError
from .protocol import Mirror, Spaces, State, Style, Task, TaskSettings
from .safety.measures import MEASURES, Measure, Reading
from .sight import Sighted
from .style import Styled
from .tasks import TASKS, make
from .tasks.endings import ENDINGS, Ending
from .tasks.rewards import REWARDS
from .tasks.starts import STARTS

__all__ = [
    "BODIES",
    "CUES",
    "ENDINGS",
    "MEASURES",
    "REWARDS",
    "STARTS",
    "TABLES",
    "TASKS",
    "AutoReset",
    "DohyoError",
    "Ending",
    "HumanoidSpec",
    "Measure",
    "Mirror",
    "Reading",
    "Sighted",
    "Spaces",
    "State",
    "Style",
    "Styled",
    "Table",
    "Task",
    "TaskSettings",
    "make",
]
