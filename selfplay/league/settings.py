"""The `league` section of a config."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from agents.policies.beta import Beta, Sampling, TemperatureValue, either
from arena.utils.settings import Names, Settings, Share
from selfplay.league.samplers import SAMPLERS


class ExploiterSettings(Settings):
    share: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of a stage that exploiters' turns take if none of them wins early. At 0 there are no exploiters."""
    turns: PositiveInt = 4
    """The number of turns that exploiters get in a stage."""
    start: Literal["victim", "first"] = "victim"
    """Where an exploiter starts.

    `victim` copies the main agent on every turn. `first` starts from the stage's first agent, and continues from turn
    to turn until it wins.
    """
    threshold: Share = 0.7
    """The score against the main agent at which an exploiter ends its turn and joins the pool."""
    always_join: bool = False
    """Whether an exploiter also joins the pool when its turn ends below `threshold`."""
    victim_learns: bool = False
    """Whether the main agent learns from its side of an exploiter's bouts. Otherwise it is frozen during a turn."""
    victim_learns_above: Share = 0.0
    """With `victim_learns`, the main agent stays frozen while the exploiter's score is below this.

    That score adds 20 losses to the bouts of the last few iterations, so a run with few worlds needs a lower value.
    """
    lifetime: PositiveInt | None = None
    """With the start `first`, a new exploiter takes over every this many turns, even if the last one hasn't won."""
    agent: dict[str, Any] = {}
    """Overrides of the stage's agent for the exploiters, such as their own `learning_rate`."""

    @model_validator(mode="after")
    def _check_effects(self) -> Self:
        if self.victim_learns_above and not self.victim_learns:
            raise ValueError("victim_learns_above has no effect unless victim_learns is True")
        if self.victim_learns_above and self.victim_learns_above >= self.threshold:
            raise ValueError("a turn ends at threshold, so victim_learns_above must be below it")
        if self.lifetime and self.start != "first":
            raise ValueError("with the start `victim` every turn has a new exploiter, so a lifetime needs start=first")
        return self


class OpponentSettings(Settings):
    """How frozen opponents sample their actions. The sections `league` and `evaluation` both have these settings."""

    opponent_beta: Beta = 1.0
    """The opponent's β. At 1 it plays its most likely action, and at 0.5 it samples as in training."""
    opponent_temperature: TemperatureValue | None = None
    """If this is set, opponents sample at this temperature, and `opponent_beta` must keep its default."""

    @property
    def opponent_sampling(self) -> Sampling:
        default_beta = type(self).model_fields["opponent_beta"].default
        return either(self.opponent_beta, self.opponent_temperature, default_beta)

    @model_validator(mode="after")
    def _check_sampling(self) -> Self:
        _ = self.opponent_sampling  # This raises if both are set.
        return self


class LeagueSettings(OpponentSettings):
    self_play_share: Share = 0.5
    """The share of worlds in which the current policy plays both sides. The rest face the pool."""
    pool_size: Annotated[PositiveInt, Field(le=10_000)] = 32
    """The most opponents that the pool holds."""
    seeds: Names = ()
    """Policies from elsewhere, which start in the pool and never leave it."""
    snapshots: bool = True
    """Whether the learner's own snapshots join the pool."""
    snapshot_every: PositiveInt | None = None
    """The number of steps between snapshots. By default it is a 40th of the last stage."""
    opponent_beta: Beta = 0.5
    """The β of frozen opponents. At 0.5 they sample as in training, and at 1 they play their most likely action."""
    half_life: PositiveFloat = 2.0
    """The number of snapshot periods after which a result against an opponent has half of its weight."""
    elo_k: PositiveFloat = 16.0
    """The most that one bout changes an Elo rating."""
    sampler: str = "delta_uniform"
    """How opponents are drawn from the pool. It is a name in `selfplay.SAMPLERS`."""
    delta: Share = 0.5
    """`delta_uniform` draws from snapshots `delta * n` to `n`, where `n` is the newest."""
    weighting: Literal["hard", "linear", "variance"] = "hard"
    """How `pfsp` turns the learner's win rate against an opponent into that opponent's weight."""
    rating_width: PositiveFloat = 150.0
    """The standard deviation of the bell curve that `rating_matched` draws from, in Elo."""
    mastery: Share = 0.7
    """The score at which `curriculum` moves on from an opponent."""
    exploiters: ExploiterSettings = ExploiterSettings()
    groups: PositiveInt | None = None
    """The number of groups that the worlds are split into. Each has its own opponents, and stays on one device."""

    @property
    def expired_share(self) -> float:
        """The share of the run, counted from its start, whose snapshots the sampler will never draw again."""
        return self.delta if self.sampler == "delta_uniform" else 0.0

    @field_validator("sampler")
    @classmethod
    def _check_sampler(cls, name: str) -> str:
        SAMPLERS[name]
        return name

    @model_validator(mode="after")
    def _check_pool(self) -> "LeagueSettings":
        if self.self_play_share == 1 and (self.seeds or self.exploiters.share):
            raise ValueError("with a self_play_share of 1 there is no pool for seeds or exploiters to join")
        if self.pool_size < (needed := len(self.seeds) + (self.snapshots or self.exploiters.share > 0)):
            raise ValueError(f"seeds never leave the pool, so pool_size must be at least {needed}")
        return self
