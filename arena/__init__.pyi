from .bodies.body import BODIES, HumanoidSpec
from .mdp.commands import TABLES, Table
from .mdp.endings import Ending
from .mdp.humanoid import HumanoidTask
from .mdp.protocol import Mirror, Spaces, State, Style, Task, TaskSettings, Wrapper
from .mdp.safety.measures import MEASURES, Measure, Reading
from .mdp.settings import GameSettings, HumanoidSettings
from .mdp.world import Moment, Step
from .observations.observations import Feature
from .observations.settings import ObservationSettings
from .scene.cues import CUES
from .tasks import ENDINGS, REWARDS, STARTS, TASKS, make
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
    "Feature",
    "GameSettings",
    "HumanoidSettings",
    "HumanoidSpec",
    "HumanoidTask",
    "Measure",
    "Mirror",
    "Moment",
    "MotionObservations",
    "ObservationSettings",
    "PixelObservations",
    "Reading",
    "Sighted",
    "Spaces",
    "State",
    "Step",
    "Style",
    "Styled",
    "Table",
    "Task",
    "TaskSettings",
    "Wrapper",
    "make",
]
