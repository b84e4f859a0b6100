"""What all humanoid tasks share: a scene, an engine, and named starts, endings and reward terms."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Self, cast

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float
from typing_extensions import TypeVar

from arena.bodies.joint_layout import JointLayout
from arena.bodies.kinematics import Capsules
from arena.engines import Physics, choose_engine, make_engine
from arena.mdp import contact_sensors, diagnosis, export_data, parts
from arena.mdp.body_states import BodyState, body_states, shifted
from arena.mdp.contact_sensors import Contact, ContactSensor
from arena.mdp.endings import ENDINGS, Ending
from arena.mdp.observing import Observer
from arena.mdp.parts import JointState
from arena.mdp.protocol import Spaces, State, Task
from arena.mdp.randomisation import DomainRandomisation, pushed
from arena.mdp.rewards import REWARDS
from arena.mdp.safety import contacts, measures
from arena.mdp.safety.measures import Reading
from arena.mdp.settings import HumanoidSettings
from arena.mdp.stances import Stances
from arena.mdp.start_states import StartStateBuffer
from arena.mdp.starts import STARTS
from arena.mdp.terms import Argument, Result, Terms
from arena.mdp.world import M, Moment, PerPlayer, Step, World
from arena.observations import beat, observations
from arena.observations.inputs import ObservationInputs
from arena.observations.registry import OBSERVATIONS
from arena.scene.players import Players
from arena.scene.scene import Scene
from arena.utils import trees
from arena.utils.errors import DohyoError, mistakes_in

# These are folded into random keys. They are large enough to give other keys than `split` does.
_CONDITIONS, _PUSHES = range(100, 102)

S = TypeVar("S", bound=HumanoidSettings)


class HumanoidTask(Task[S], Generic[S, M]):
    """The base of tasks for simulated bodies. A subclass says what its players observe and what it remembers.

    Its settings choose its reward terms, endings and starts by name. To give a task terms of its own, write methods
    called `reward_NAME(step)`, `ending_NAME(now)` and `start_NAME(key)`. Any further arguments of such a method are
    parameters, which the settings can give. The type arguments are the class of the settings and that of the memory.
    """

    has_scene = True
    observation: str | None = None
    """The entry of `OBSERVATIONS` that players observe besides their own bodies. A bot can compute that entry too."""
    props: tuple[str, ...] = ()
    """The names of the bodies, besides the players, that the safety measures count collisions with."""
    blanks: tuple[str, ...] = ()
    """The placeholders that `word` fills in within an instruction."""
    contact_sensors: Mapping[str, ContactSensor] = {}
    """The contacts that `contact` can read, by name. Sensors are part of the scene, so they are declared in advance."""
    observer: Observer
    """Turns the features into the observation that `settings.observations` chooses."""

    def __init__(self, settings: S, engine: str = "auto", max_worlds: int = 1024) -> None:
        super().__init__(settings)
        self.check_settings(settings)
        self.joint_layout = JointLayout(
            self.teams, settings.body, settings.robot, getattr(settings, "rival", settings.robot)
        )
        self.scene = Scene(self.joint_layout, settings.physics, self._furnish)
        self.engine_name = choose_engine(engine, self.scene, max_worlds)
        self.engine = make_engine(self.engine_name, self.scene, max_worlds)
        self.dt = 1 / settings.physics.control_rate
        self.max_steps = max(1, round(settings.seconds / self.dt))
        self._stances = Stances(self.scene, settings.pose_noise)
        self._bank = StartStateBuffer.load(settings.bank, settings.to_dict(), self.scene) if settings.bank else None
        self.spaces, self._state_shapes = self._infer_spaces()

    @classmethod
    def check_settings(cls, settings: S) -> None:
        """Refuses a term that is unknown, belongs to another game or has wrong parameters.

        A term with the weight 0 and no parameters need only exist.
        """
        endings = dict.fromkeys(settings.endings, 1.0)
        for terms, weights in ((REWARDS, settings.rewards), (STARTS, settings.starts), (ENDINGS, endings)):
            for name, weight in weights.items():
                if weight or settings.parameters_of(terms.key, name):
                    terms.bind(cls, name, settings)
                else:
                    terms.check_name(cls, name)

    @property
    def positions(self) -> tuple[str, ...]:
        """Each player's position in the game, such as `keeper`."""
        return super().roles

    @property
    def roles(self) -> tuple[str, ...]:
        return (
            self.positions
            if len(set(self.positions)) > 1 or not self.joint_layout.is_mixed
            else self.joint_layout.roles
        )

    @property
    def attackers(self) -> np.ndarray:
        """For each player, whether it loses when a game ends without a named loser, as it does when time runs out."""
        return np.zeros(self.num_players, bool)

    def time_left(self, world: World[M]) -> Float[Array, ""]:
        """Returns the share of the episode that is left, from 1 at its start to 0 at its end."""
        return 1.0 - world.steps.astype(jnp.float32) / self.max_steps

    def decorate(self, spec: mujoco.MjSpec) -> None:
        """Adds the task's own objects and markings to the scene."""

    def prop_shapes(self, physics: Physics) -> Capsules:
        """Returns the shapes of the `props`, from which the safety measures compute distances."""
        return Capsules(jnp.zeros((0, 3)), jnp.zeros((0, 3)), jnp.zeros(0))

    def trespass(self, now: Moment[M]) -> PerPlayer:
        """Returns the distance in metres by which each pelvis is inside a keep-out zone."""
        return jnp.zeros(self.num_players)

    def word(self, instruction: str, world: World) -> str:
        """Returns the instruction with the task's placeholders filled in for one world."""
        return instruction

    @property
    def play_area(self) -> tuple[float, float] | None:
        """Half the length and width, in metres, of the floor that a camera should keep in view. None has no bounds."""
        return None

    def focus(self, physics: Physics) -> Float[Array, " 2"]:
        """The point of the floor that a camera follows. By default it is the middle of the players."""
        return physics.qpos[np.add.outer(self.joint_layout.qpos_roots, (0, 1))].mean(axis=0)

    def export_data(self) -> dict[str, Any]:
        return export_data.describe(self)

    def first_memory(self, key: Array, players: Players) -> M:
        """Returns the task's own state at the start of an episode. It is a pytree, such as a NamedTuple of arrays."""
        return cast(M, ())

    def next_memory(self, key: Array, now: Moment[M]) -> M:
        """Returns the task's own state after a step. It runs after rewards and endings, and before the observation."""
        return now.memory

    def derive(self, world: World) -> World:
        """Puts into the memory what several terms need of new physics, so that it is computed only once."""
        return world

    def advance(self, key: Array, now: Moment[M]) -> World[M]:
        """Returns the world with its `next_memory`. Override it to change the physics too, as a random shove does."""
        return now.world.replace(memory=self.next_memory(key, now))

    def moment(self, state: State) -> Moment[M]:
        """Returns one world's state as the `now` that the task's methods take, such as `body_state` and `contact`."""
        if state.world.physics.qpos.ndim != 1:
            raise DohyoError("moment takes one world. For a batch, call it within jax.vmap.")
        return self._moment(state.world)

    def body_state(self, now: Moment[M], names: str | Sequence[str], *, centre: bool = False) -> BodyState:
        """Returns the pose and velocity of each player's body of that name, with a row for each player.

        A list of names adds an axis after the players'. A body of the scene, such as a ball, is the same in all rows.
        With `centre`, the position and the velocity are those of the body's centre of mass, and not of its frame.
        """
        physics = now.world.physics
        ids = parts.body_ids(self.scene, names)
        states = body_states(self.scene.model, ids, physics.qpos, physics.qvel)
        return shifted(states, self.scene.model.body_ipos[ids]) if centre else states

    def joint_state(self, now: Moment[M], names: str | Sequence[str]) -> JointState:
        """Returns the angle and speed of each player's joint of that name. A list of names adds a last axis."""
        columns = parts.joint_columns(self.joint_layout, names)
        return JointState(now.players.joint_angles[:, columns], now.players.joint_speeds[:, columns])

    def contact(self, now: Moment[M], name: str) -> Contact:
        """Returns each player's reading of one of the `contact_sensors`, for the step that led to this moment."""
        return contact_sensors.read(self.scene, self.contact_sensors, name, now.world.physics)

    def observation_inputs(self, now: Moment[M]) -> ObservationInputs:
        """What `observation` is computed from. A subclass fills in the optional fields that its observation reads."""
        time_left = self.time_left(now.world)
        return ObservationInputs(dict(self.settings), self.joint_layout, self.positions, now.players, time_left)

    def features(self, now: Moment[M]) -> list[observations.Feature]:
        """What players observe by default. A subclass may add features of its own, which a bot can't compute."""
        body = observations.own_body(now.players, self.joint_layout)
        if self.observation is None:
            return body
        return body + OBSERVATIONS[self.observation].features(self.observation_inputs(now))

    def optional_features(self, now: Moment[M]) -> list[observations.Feature]:
        """Features that are observed only if `settings.observations` names them. A subclass may add its own."""
        last_action = observations.last_action(self.joint_layout, now.world.action)
        times = beat.times(now.world.steps.astype(jnp.float32) * self.dt, self.num_players)
        features = [last_action, *now.world.conditions.features(self.num_players), *beat.features(times)]
        if self.observation is None:
            return features
        return features + OBSERVATIONS[self.observation].optional_features(self.observation_inputs(now))

    def showing(self, features: Iterable[str]) -> Self:
        return self.observer.extend(self, features)

    def entities(self, now: Moment[M]) -> observations.EntityFeatures | None:
        """The rows of `obs["entities"]`, or None if the task has none."""
        describe = OBSERVATIONS[self.observation].entities if self.observation else None
        return describe(self.observation_inputs(now)) if describe else None

    def share(self, term: PerPlayer) -> PerPlayer:
        """Returns what each player receives of a reward term. A team game can spread the term over a team."""
        return term

    def metrics(self, now: Moment[M]) -> dict[str, Array]:
        """Returns measurements of this step, which are averaged over steps."""
        return {}

    def summary(self, now: Moment[M]) -> dict[str, Array]:
        """Returns figures of the episode so far, which are read on its last step: scalars, or one for each player."""
        return {}

    def target(self, now: Moment[M]) -> Float[Array, "players 2"]:
        """Returns the point on the floor that each player should go to."""
        raise DohyoError(f"The task {self.settings.name!r} has no target, which one of its reward terms needs.")

    def endings(self, now: Moment[M]) -> dict[str, Ending]:
        """Evaluates each ending that the settings name."""
        return {name: self._term(ENDINGS, name)(now) for name in self.settings.endings}

    def reset(self, key: Array) -> State:
        return self.first_state(key, self.first_moment(key))

    def first_state(self, key: Array, now: Moment) -> State:
        """Returns the first state of an episode that starts at this moment."""
        conditions = DomainRandomisation.draw(
            jax.random.fold_in(key, _CONDITIONS), self.settings.randomise, self.joint_layout
        )
        world, obs = self.observer.start(now.replace(world=now.world.replace(conditions=conditions)))
        return self._blank().replace(world=world, obs=obs)

    def step(self, state: State, action: Float[Array, "players joints"]) -> State:
        world: World = state.world
        if action.shape != world.action.shape:
            raise DohyoError(f"The action for one world must have the shape {world.action.shape}, not {action.shape}.")
        action = jnp.clip(action, -1.0, 1.0).astype(jnp.float32)
        coming = world.replace(steps=world.steps + 1, action=action, conditions=world.conditions.given(action))
        physics = self.simulate(world, coming.conditions.in_effect(action))
        after = self._moment(self.derive(coming.replace(physics=physics)))
        stepped = self._judge(self._moment(world), after)
        # A step whose physics failed has no reward, result or metrics, and keeps the last valid observation.
        void = self._blank().replace(world=world, obs=state.obs, truncated=physics.broken, broken=physics.broken)
        try:
            return trees.select(physics.broken, void, stepped)
        except (TypeError, ValueError):
            if changes := list(trees.changes(world, stepped.world, "state.world")):
                raise DohyoError(f"A step must keep the state's structure, but {', and '.join(changes)}.") from None
            raise

    def set_physics(self, state: State, physics: Physics) -> State:
        if not isinstance(physics, Physics):
            raise DohyoError("set_physics takes an arena.Physics, such as get_physics(state).replace(qpos=...).")
        old = state.world.physics
        if old.qpos.ndim != 1:
            raise DohyoError("set_physics takes one world. For a batch, use jax.vmap(task.set_physics).")
        physics = Physics(**{name: jnp.asarray(vars(physics)[name], leaf.dtype) for name, leaf in vars(old).items()})
        for change in trees.changes(old, physics, "physics"):
            raise DohyoError(f"set_physics must keep the shapes of the physics, but {change}.")
        world, obs = self.observer.start(self._moment(self.derive(state.world.replace(physics=physics))))
        return state.replace(world=world, obs=obs)

    def safety(self, before: State, after: State) -> dict[str, Reading]:
        """Returns the reading of each safety measure for the step between two states."""
        if not self._senses_forces:
            raise DohyoError("This task senses no forces. Make it with safety={'measured': True}.")
        moments = self._moment(before.world), self._moment(after.world)
        return measures.read(self, Step(*moments, after.outcome, after.terminated))

    def simulate(self, world: World, action: Float[Array, "players joints"]) -> Physics:
        ctrl = self.joint_layout.ctrl(self.servo_targets(world, action))
        return self.engine.step(world.physics, ctrl, world.conditions.dynamics)

    def servo_targets(self, world: World, action: Float[Array, "players joints"]) -> Float[Array, "players joints"]:
        return action * self.joint_layout.table("action_scale") + self.neutral_targets(world)

    def servo_torques(self, step: Step, now: Moment[M]) -> tuple[Float[Array, "players joints"], np.ndarray]:
        """Returns the torques that the step's action demands at the moment `now`, before clipping, and their limits."""
        gains = self.joint_layout.table("gain")
        conditions = step.after.world.conditions
        controls = self.servo_targets(step.before.world, conditions.in_effect(step.after.world.action))
        asked = jnp.where(gains > 0, gains * (controls - now.players.joint_angles), controls)
        asked -= self.joint_layout.servo_dampings * now.players.joint_speeds
        return asked * (conditions.dynamics.gains[:, None] if conditions.dynamics else 1), self.joint_layout.table(
            "torque_limit"
        )

    def neutral_targets(self, world: World) -> Float[Array, "players joints"]:
        """Returns the joint angles, or the torques, that an action of zero asks for."""
        return jnp.asarray(self.joint_layout.table("neutral"))

    def players(self, physics: Physics) -> Players:
        return Players.read(self.scene.model, self.joint_layout, physics.qpos, physics.qvel, physics.contacts)

    def stand_at(self, key: Array, xy: Float[Array, "players 2"], yaw: Float[Array, " players"]) -> Physics:
        """Places the players at rest, close to their stance, with their lowest points just above the floor.

        `xy` is each player's place in metres, and `yaw` is its heading in radians, anticlockwise from +X.
        """
        xy = jnp.asarray(xy, jnp.float32)
        yaw = jnp.asarray(yaw, jnp.float32)
        if xy.shape != (self.num_players, 2) or yaw.shape != (self.num_players,):
            raise DohyoError(
                f"stand_at takes a place and a yaw for each player, with the shapes {(self.num_players, 2)} and"
                f" {(self.num_players,)}, not {xy.shape} and {yaw.shape}."
            )
        return self._stances.at(key, xy, yaw)

    def first_moment(self, key: Array) -> Moment:
        key, choice_key, start_key, memory_key = jax.random.split(key, 4)
        weights = {name: weight for name, weight in sorted(self.settings.starts.items()) if weight}
        choice = jax.random.categorical(choice_key, jnp.log(jnp.array(list(weights.values()))))
        physics = jax.lax.switch(choice, [self._term(STARTS, name) for name in weights], start_key)
        if self._bank is not None:
            lot_key, row_key, key = jax.random.split(key, 3)
            is_replayed = jax.random.bernoulli(lot_key, self.settings.bank_share)
            physics = trees.select(is_replayed, self._bank.draw(row_key), physics)
        players = self.players(physics)
        action = jnp.zeros_like(players.joint_angles)
        memory = self.first_memory(memory_key, players)
        return Moment(World(physics, jnp.zeros((), jnp.int32), action, memory, key), players)

    @property
    def _senses_forces(self) -> bool:
        return self.settings.safety.measured or bool(self.settings.rewards.get("safety"))

    def _term(self, terms: Terms[Argument, Result], name: str) -> Callable[[Argument], Result]:
        return functools.partial(terms.bind(type(self), name, self.settings), self)

    def _furnish(self, spec: mujoco.MjSpec) -> None:
        self.decorate(spec)
        contact_sensors.add_sensors(spec, self.teams, self.contact_sensors)
        if self._senses_forces:
            contacts.sense_forces(spec, self.num_players, self.props)

    def _judge(self, before: Moment, after: Moment) -> State:
        """Evaluates the endings and rewards of a step, advances the task's memory, and returns the next state."""
        endings = self.endings(after)
        lost = jnp.stack([jnp.broadcast_to(e.lost, (self.num_players,)) for e in endings.values()]).any(axis=0)
        terminated = jnp.array([e.terminated for e in endings.values()]).any()
        truncated = jnp.array([e.truncated for e in endings.values()]).any() & ~terminated
        step = Step(before, after, self._outcome(jnp.where(lost.any(), lost, terminated & self.attackers)), terminated)
        weights = {name: weight for name, weight in self.settings.rewards.items() if weight}
        terms = {name: weight * self.share(self._term(REWARDS, name)(step)) for name, weight in weights.items()}
        key, advance_key = jax.random.split(after.world.key)
        now = self._moment(self._disturb(self.advance(advance_key, after).replace(key=key)))
        now = self.observer.record(now)
        reasons = {f"ended_by/{name}": jnp.asarray(e.terminated | e.truncated) for name, e in endings.items()}
        return State(
            now.world,
            self.observer.observe(now),
            reward=sum((terms[name] for name in sorted(terms)), jnp.zeros(self.num_players, jnp.float32)),
            terminated=terminated,
            truncated=truncated,
            broken=jnp.zeros((), bool),
            outcome=step.outcome,
            reward_terms=terms,
            metrics={"overflow": after.world.physics.overflow.astype(jnp.float32)} | self.metrics(now),
            summary={name: jnp.asarray(value, jnp.float32) for name, value in (reasons | self.summary(now)).items()},
        )

    def _disturb(self, world: World) -> World:
        if not any((wanted := self.settings.randomise).push):
            return world
        key = jax.random.fold_in(world.key, _PUSHES)
        chance = self.dt / wanted.push_every
        return world.replace(physics=pushed(key, world.physics, self.joint_layout, wanted.push, chance))

    def _outcome(self, lost: Array) -> Float[Array, " players"]:
        """Returns 1 for winners and -1 for losers.

        A team loses if any of its players does. If both lose, it is a draw.
        """
        mates = np.equal.outer(self.teams, self.teams)
        ours = (mates & lost[None]).any(axis=1)
        theirs = (~mates & lost[None]).any(axis=1)
        return theirs.astype(jnp.float32) - ours.astype(jnp.float32)

    def _moment(self, world: World) -> Moment:
        return Moment(world, self.players(world.physics))

    def _blank(self) -> State:
        return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), self._state_shapes)

    def _infer_spaces(self) -> tuple[Spaces, State]:
        """Traces a start and a step without physics, to find the spaces and the shapes of a state.

        A term that doesn't fit the task raises its error here.
        """

        def judge_a_start(key: Array) -> State:
            now = self.first_moment(key)
            self.observer = Observer(self, now)
            return self._judge(now, now).replace(world=None)

        try:
            shapes = jax.eval_shape(judge_a_start, jax.random.key(0))
        except DohyoError:
            raise
        except (TypeError, ValueError, AttributeError, IndexError) as error:
            if mistakes := diagnosis.mistakes(self):
                raise mistakes_in(self.settings.name, mistakes) from error
            raise
        return self.observer.spaces, shapes
