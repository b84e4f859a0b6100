from .bodies.body import BODIES, HumanoidSpec
from .mdp.commands import TABLES, Table
from .mdp.endings import ENDINGS, Ending
from .mdp.protocol import Mirror, Spaces, State, Style, Task, TaskSettings
from .mdp.rewards import REWARDS
from .mdp.safety.measures import MEASURES, Measure, Reading
from .mdp.starts import STARTS
from .scene.cues import CUES
from .tasks import TASKS, make
from .utils.errors import DohyoError
from .wrappers.autoreset import AutoReset
from .wrappers.motion import MotionObservations, Styled
from .wrappers.pixels import PixelObservations, Sighted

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
    "MotionObservations",
    "PixelObservations",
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
