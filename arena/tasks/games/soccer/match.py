"""Soccer between walls, for teams of one to three. An episode is one part of a match, and its first goal wins it."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pydantic
from jax.scipy.stats import poisson
from jaxtyping import Array, Float, Int
from pydantic import NonNegativeFloat, PositiveFloat

from arena.engines import Physics
from arena.mdp.endings import Ending
from arena.mdp.rewards import potential, root_height
from arena.mdp.settings import Seconds
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.observations.field import KEEPER_STEP
from arena.observations.inputs import ObservationInputs
from arena.observations.positioning import Cover
from arena.observations.selection import DERIVED
from arena.observations.soccer import MAX_PLAYERS, match_left
from arena.scene.ball import add_walls, place_ball
from arena.scene.players import Players
from arena.tasks.games.ball_games import BallGame, BallGameSettings
from arena.tasks.games.field import Play
from arena.tasks.games.soccer import shooting
from arena.utils import frames
from arena.utils.settings import Names, Share

_GOALS_A_MATCH = 3.0  # the expected number of goals by one team in a whole match
_MOST_GOALS = 16  # More goals than this are too rare to matter.
_FORMATION = np.array([[-1.4, 0.0], [-2.7, 1.5], [-2.7, -1.5]], np.float32)
_WINGS = np.array([[0.0, 0.0], [0.0, 2.0], [0.0, -2.0]], np.float32)
_SHOT = 2.8  # metres from the ball to the goal line, in the start `goalkeeping`
_RUN_UP = 1.1  # metres from the attacker to the ball, in that start
_CELL = 1.6  # metres between the grid points of the start `scatter`
_JITTER = 0.2  # metres from a grid point, which leaves the 1.2 m between players that their arms need
_BALL_SPEED = 0.4  # m/s


class SoccerSettings(BallGameSettings):
    name: str = "soccer"
    seconds: Seconds = 20.0
    rewards: dict[str, float] = {
        "result": 5.0,
        "win_probability": 5.0,
        "ball_to_goal": 1.0,
        "near_ball": 0.5,
        "alignment": 1.0,
        "touch": 0.05,
        "knock_down": 1.0,
        "energy": 0.0005,
    }
    starts: dict[str, NonNegativeFloat] = {"kick_off": 0.4, "scatter": 0.4, "goalkeeping": 0.2}
    endings: Names = ("goal", "idle", "dead_ball", "clock")
    team_size: int = pydantic.Field(default=1, ge=1, le=MAX_PLAYERS // 2)
    """The number of players in each team."""
    line: float = pydantic.Field(default=4.5, ge=3.5, le=60)
    width: float = pydantic.Field(default=6.0, ge=5, le=90)
    """The width of the pitch between its walls, in metres."""
    goal_width: PositiveFloat = 2.6
    goal_height: float = pydantic.Field(default=1.8, gt=0, le=5)
    start_spread: float = pydantic.Field(default=0.5, ge=0, le=0.7)
    idle_seconds: Seconds = 7.0
    """The episode is truncated when nobody has touched the ball for this many seconds."""
    match_seconds: Seconds = 120.0
    """The most seconds of the match that remain after an episode. Each episode draws the time that remains."""
    max_lead: int = pydantic.Field(default=2, ge=0, le=10)
    """The most goals by which a team is ahead at the start of an episode."""
    team_spirit: Share = 0.6
    """The share of a player's reward that is its team's mean reward. The remainder is its own."""
    zero_sum: bool = False
    """Whether the opposing team's mean reward is subtracted from each player's reward."""

    @pydantic.model_validator(mode="after")
    def _check_goal(self) -> "SoccerSettings":
        if not 2 * self.ball.radius < self.goal_width < self.width or self.goal_height <= 2 * self.ball.radius:
            raise ValueError("the goal must be larger than the ball, and narrower than the pitch")
        return self


class Passage(Play):
    """The memory of one episode, which is one passage of play in a longer match."""

    idle: Int[Array, "*worlds"]
    """The number of steps since the ball was last touched."""
    lead: Float[Array, "*worlds"]
    """The goals by which the first team was ahead when this episode began."""
    seconds_after: Float[Array, "*worlds"]
    """The seconds of the match that remain after this episode."""


class Soccer(BallGame[SoccerSettings]):
    Settings = SoccerSettings
    observation = "soccer"
    parts = ("player", "player")

    def __init__(self, settings: SoccerSettings, engine: str = "auto", max_worlds: int = 1024) -> None:
        self.teams = (0,) * settings.team_size + (1,) * settings.team_size
        super().__init__(settings, engine, max_worlds)
        # A policy that reads these as zero can still play, but it ignores its teammates and kicks less accurately.
        hidden = tuple(name for name in self.observer.catalogue.optional if name.startswith(DERIVED))
        self.spaces = dataclasses.replace(self.spaces, zero_if_hidden=hidden)

    @property
    def attackers(self) -> np.ndarray:
        return np.zeros(self.num_players, bool)

    def decorate(self, spec: mujoco.MjSpec) -> None:
        super().decorate(spec)
        settings = self.settings
        add_walls(spec, settings.line, settings.width, settings.goal_width, settings.goal_height)

    @property
    def width(self) -> float:
        return self.settings.width

    def observation_inputs(self, now: Moment) -> ObservationInputs:
        memory = now.world.memory
        lead = memory.lead * self.forward[:, 0]
        return super().observation_inputs(now)._replace(lead=lead, seconds_after=memory.seconds_after)

    def score(self, now: Moment) -> tuple[Float[Array, " players"], Float[Array, ""]]:
        """Returns each player's lead when this episode began, and the share of the match that is left."""
        inputs = self.observation_inputs(now)
        return jnp.asarray(inputs.lead), match_left(inputs)

    def idle_steps(self, now: Moment) -> Int[Array, ""]:
        return jnp.where(self.touching(now).any(), 0, now.world.memory.idle + 1)

    def first_memory(self, key: Array, players: Players) -> Passage:
        lead_key, time_key = jax.random.split(key)
        most = self.settings.max_lead
        return Passage(
            **vars(super().first_memory(key, players)),
            idle=jnp.zeros((), jnp.int32),
            lead=jax.random.randint(lead_key, (), -most, most + 1).astype(jnp.float32),
            seconds_after=jax.random.uniform(time_key) * self.settings.match_seconds,
        )

    def advance(self, key: Array, now: Moment) -> World:
        world = super().advance(key, now)
        return world.replace(memory=world.memory.replace(idle=self.idle_steps(now)))

    def share(self, term: PerPlayer) -> PerPlayer:
        mixed = term + self.settings.team_spirit * (self.of_mates(term) - term)
        return mixed - self.of_rivals(term) if self.settings.zero_sum else mixed

    def start_kick_off(self, key: Array) -> Physics:
        """Puts the ball on the halfway line, and each team in its own half."""
        side_key, key = jax.random.split(key)
        ball, sides = self._sidesteps(side_key)
        xy = np.tile(_FORMATION[: self.settings.team_size], (2, 1)) * self.forward[:, :1] + sides
        return place_ball(self.scene.model, self.face_to_face(key, xy), ball)

    def start_goalkeeping(self, key: Array) -> Physics:
        """Gives a randomly chosen team the ball in front of the other team's goal."""
        lot_key, side_key, key = jax.random.split(key, 3)
        ball, sides = self._sidesteps(side_key)
        line = self.settings.line
        wings = _WINGS[: self.settings.team_size]
        along = np.array([[line - _SHOT - _RUN_UP, 0], [line - KEEPER_STEP, 0]], np.float32)
        xy = (along[:, None] + wings[None]).reshape(-1, 2) + sides
        ball = ball.at[0].set(line - _SHOT)
        is_swapped = jax.random.bernoulli(lot_key)
        xy = jnp.where(is_swapped, -jnp.roll(xy, len(wings), axis=0), xy)
        ball = jnp.where(is_swapped, -ball, ball)
        return place_ball(self.scene.model, self.face_to_face(key, xy), ball)

    def start_scatter(self, key: Array) -> Physics:
        """Puts the players at random places and headings, with the ball rolling slowly."""
        cell_key, jitter_key, yaw_key, speed_key, key = jax.random.split(key, 5)
        counts = np.array([2 * self.settings.line, self.settings.width]) // _CELL
        cells = (np.indices(counts.astype(int)).reshape(2, -1).T - (counts - 1) / 2).astype(np.float32) * _CELL
        xy = jax.random.choice(cell_key, jnp.asarray(cells), (self.num_players + 1,), replace=False)
        xy += jax.random.uniform(jitter_key, xy.shape, minval=-_JITTER, maxval=_JITTER)
        physics = self.stand_at(key, xy[1:], 2 * jnp.pi * jax.random.uniform(yaw_key, (self.num_players,)))
        velocity = jax.random.uniform(speed_key, (2,), minval=-_BALL_SPEED, maxval=_BALL_SPEED)
        return place_ball(self.scene.model, physics, xy[0], velocity)

    def ending_idle(self, now: Moment) -> Ending:
        """Truncates the episode when nobody has touched the ball for `idle_seconds`."""
        return Ending(truncated=self.idle_steps(now) >= round(self.settings.idle_seconds / self.dt))

    def ending_dead_ball(self, now: Moment, *, speed: PositiveFloat = 0.2) -> Ending:
        """Ends the episode when every player has fallen and the ball is slower than `speed` m/s."""
        resting = frames.length(self.ball(now.world.physics).velocity) < speed
        return Ending(terminated=self.field(now).out.all() & resting)

    @potential
    def reward_win_probability(self, now: Moment) -> PerPlayer:
        """The increase in the probability of winning the match, with a draw counted as half a win.

        It assumes that both teams score as Poisson processes with the same rate.
        """
        lead, left = self.score(now)
        scored = self.scored(now).astype(jnp.float32)
        goals = jnp.arange(_MOST_GOALS, dtype=jnp.float32)
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            chances = poisson.pmf(goals, _GOALS_A_MATCH * jnp.maximum(left, 0.0))
            margins = (lead + scored - self.of_rivals(scored))[:, None, None] + goals[:, None] - goals
            return 0.5 + jnp.sum(jnp.outer(chances, chances) * jnp.sign(margins), axis=(1, 2)) / 2

    def reward_chase(self, step: Step, *, speed: PositiveFloat = 4.0, offset: float = 0.7) -> PerPlayer:
        """A reward for running to a place behind the ball, at up to `speed` m/s.

        The `offset` is subtracted. By default it is what a jog earns, so delaying a goal gains little.
        """
        ball = self.ball(step.before.world.physics)
        aim = self.field(step.before).to_net
        return shooting.chase(step, self.dt, ball, aim, speed) - offset

    def reward_chase_or_cover(self, step: Step, *, speed: PositiveFloat = 2.0) -> PerPlayer:
        """`chase` for the player of each team who is best placed, and for the others a reward for covering.

        They should run to their places at `speed` m/s, slow down over the last metre, and then face the ball.
        """
        cover = Cover.of(self.observation_inputs(step.before))
        before, after = step.before.players, step.after.players
        error = frames.length((after.xy - before.xy) / self.dt - speed * cover.offset)
        to_ball = frames.direction(self.ball(step.after.world.physics).position[None, :2] - after.xy)
        turned_away = (1 - frames.length(cover.offset)) * (1 - jnp.sum(after.heading * to_ball, axis=1))
        return jnp.where(cover.is_covering, 0.4 * (1 - error) - 0.2 * turned_away, self.reward_chase(step))

    def reward_down(self, step: Step) -> PerPlayer:
        """0 while the player stands, falling toward -1 as its pelvis nears the floor."""
        return root_height(self, step) - 1

    def reward_on_goal(self, step: Step, *, speed: PositiveFloat = 6.0) -> PerPlayer:
        """A reward for sending the ball toward the goal, at up to `speed` m/s.

        It goes to the players who touched the ball on this step.
        """
        before, after = (self.ball(now.world.physics) for now in (step.before, step.after))
        worth = shooting.knock(before, after, self.field(step.before).to_net, speed)
        return jnp.where(self.touching(step.after), worth, 0.0)

    def _sidesteps(self, key: Array) -> tuple[Array, Array]:
        """Draws offsets across the pitch for the ball and for each player. The players of a team share one offset."""
        spread = self.settings.start_spread
        offsets = jnp.zeros((3, 2)).at[:, 1].set(jax.random.uniform(key, (3,), minval=-spread, maxval=spread))
        return offsets[2], offsets[np.array(self.teams)]
