"""Trains one agent in several variants of a task, such as soccer with teams of different sizes."""

from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array

from agents import Policy
from agents.io.storage import StoredPolicy
from agents.rl.agent import Metrics
from arena.utils.errors import DohyoError
from selfplay.training.state import TrainState
from selfplay.training.trainer import Trainer

_KEPT_BY_THE_RUN = {"motion", "robot", "rival"}
_OWN = ("worlds", "benches", "group_keys", "memories")
"""The parts of the state that each variant has for itself. The variants share the rest, such as the agent and pool."""


class Mixture:
    """Gives iterations in turn to the stage's own task and to each of its `variants`."""

    def __init__(self, main: Trainer, seeds: list[StoredPolicy], controller: StoredPolicy | None = None) -> None:
        config = main.config
        stage = config.stages[main.stage]
        self._main = main
        self._variants: list[Trainer] = []
        for index, task in enumerate(config.variant_tasks(main.stage)):
            for key in _KEPT_BY_THE_RUN & stage.variants[index].keys():
                raise DohyoError(f"A variant can't change {key}, since the run keeps one copy of it for each stage.")
            variant = Trainer(config.with_stage(main.stage, task=task), main.stage, seeds, controller, main.motion)
            if variant.spaces != main.spaces or set(variant.task.roles) != set(main.task.roles):
                raise DohyoError(
                    f"stages.{main.stage}.variants.{index} changes the task's features, actions or roles, and one"
                    " agent needs the same ones in every variant. Make it a stage of its own."
                )
            self._variants.append(variant)

    def init(self, key: Array, parent: Policy | None = None) -> TrainState:
        state = self._main.init(key, parent)
        keys = jax.random.split(jax.random.fold_in(state.key, 2**31 - 1), len(self._variants))
        others = (variant.init(key, parent) for variant, key in zip(self._variants, keys, strict=True))
        states = (
            other if state.pool is None else variant.with_pool(other, state.pool)
            for variant, other in zip(self._variants, others, strict=True)
        )
        return state.replace(variants=tuple(map(_own_parts, states)))

    @property
    def shardings(self) -> TrainState:
        return self._main.shardings.replace(variants=tuple(_own_parts(each.shardings) for each in self._variants))

    def compile(self) -> Callable[[TrainState], tuple[TrainState, Metrics]]:
        """Returns a function that runs one iteration, in the variant whose turn it is."""
        train_main = self._main.compile()
        train_variants = [variant.compile() for variant in self._variants]

        def iterate(state: TrainState) -> tuple[TrainState, Metrics]:
            variants = list(state.variants)
            index = int(state.iteration) % (len(variants) + 1) - 1
            if index < 0:
                trained, metrics = train_main(state.replace(variants=()))
                return trained.replace(variants=state.variants), metrics
            trained, metrics = train_variants[index](state.replace(variants=(), **variants[index]))
            variants[index] = _own_parts(trained)
            trained = trained.replace(variants=tuple(variants), **_own_parts(state))
            return trained, {f"variant_{index}/{name}": value for name, value in metrics.items()}

        return iterate


def _own_parts(state: TrainState) -> dict[str, Any]:
    return {name: getattr(state, name) for name in _OWN}
