"""Programs that `test_scale.py` runs in processes of their own, which have several devices."""

import importlib
import logging
import sys
from pathlib import Path

import jax

from arena.engines import choice, speeds
from arena.utils.settings import merge
from selfplay import Trainer, train
from selfplay.utils import hosts
from tests import robots, toys

WORLDS, UNROLL, ITERATIONS = 8, 2, 2
# This leaves a ball on two hinged legs, which every engine can run.
_SIMPLER = [('type="mesh" mesh="shell"', 'size="0.1"'), ('<joint type="ball" stiffness="50" damping="1"/>', "")]


def write_robot(folder):
    robots.stool(folder, *_SIMPLER)


def recipe(folder, engine):
    robot = {"mjcf": str(Path(folder, "stool.xml")), "root": "trunk", "feet": "sole_L,sole_R", "self_collision": False}
    agent = {"unroll": UNROLL, "epochs": 1, "learning_rate": 1e-4, "symmetric": False}
    sizes = {"num_envs": WORLDS, "total_steps": WORLDS * UNROLL * ITERATIONS, "league": {"groups": 4}}
    return merge(toys.recipe("stand", engine=engine, agent=agent, **sizes), {"task": {"robot": robot}})


def train_on_each(folder, *engines):
    """`auto` sees an accelerator, on which the first host finds `simd` the quickest, and the other finds `mjx`."""
    hosts.HEARTBEAT_SECONDS = 600  # No host dies here, and a busy machine can hold both up.
    hosts.connect()
    quickest = "simd" if hosts.is_first() else "mjx"
    choice.on_accelerator = lambda: True
    speeds.speed_of = lambda name, *_: 1.0 + (name == quickest)
    for engine in engines:
        if engine == "warp":  # Its kernels take longer to optimise than they run for.
            importlib.import_module("warp").config.optimization_level = 0
        train(recipe(folder, engine), Path(folder, engine))


def lower_for_cuda(folder, engine):
    trainer = Trainer(recipe(folder, engine))
    traced = jax.jit(trainer.iterate).trace(jax.eval_shape(trainer.init, jax.random.PRNGKey(0)))
    print(traced.lower(lowering_platforms=("cuda",)).as_text())


if __name__ == "__main__":
    logging.basicConfig()
    logging.getLogger("dohyo").setLevel(logging.INFO)
    globals()[sys.argv[1]](*sys.argv[2:])
