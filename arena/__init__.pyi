from .bodies.body import BODIES, HumanoidSpec
from .engines import Physics
from .mdp.body_states import BodyState
from .mdp.checks import check_task
from .mdp.commands import TABLES, Table
from .mdp.contact_sensors import Contact, ContactSensor
from .mdp.endings import Ending
from .mdp.game import Game
from .mdp.humanoid import HumanoidTask
from .mdp.parts import JointState
from .mdp.protocol import Mirror, Spaces, State, Style, Task, TaskSettings, Wrapper
from .mdp.safety.measures import MEASURES, Measure, Reading
from .mdp.settings import GameSettings, HumanoidSettings
from .mdp.world import Moment, Step, World
from .observations.observations import Feature
from .observations.settings import ObservationSettings
from .scene.cues import CUES
from .scene.players import Players
from .scene.scene import PhysicsSettings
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
    "BodyState",
    "Contact",
    "ContactSensor",
    "DohyoError",
    "Ending",
    "Feature",
    "Game",
    "GameSettings",
    "HumanoidSettings",
    "HumanoidSpec",
    "HumanoidTask",
    "JointState",
    "Measure",
    "Mirror",
    "Moment",
    "MotionObservations",
    "ObservationSettings",
    "Physics",
    "PhysicsSettings",
    "PixelObservations",
    "Players",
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
    "World",
    "Wrapper",
    "check_task",
    "make",
]
