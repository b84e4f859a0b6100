"""Measures what a skill prior can do, on the `native` engine.

    python benchmarks/skills.py pretrained:skills

It prints a Markdown table of the skills, and exits with 1 if too few bodies stay up under random commands.
"""

import argparse
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

import arena
import selfplay
from arena.mdp.protocol import State
from arena.tasks import task_settings
from arena.tasks.imitation.skills import Skills
from selfplay.store.players import load_trained, showing_for

SEED = 1000  # not one that training evaluates with
EPISODES = 400
STARTS = 8  # for each command of the table
SETTLING_SECONDS = 1.5
LEAST_UPRIGHT = 0.8
TRIALS: dict[str, dict[str, Any]] = {
    "Up after 10 s of random commands": {"recovery_share": 0.0},
    "Up after 10 s of one random command": {"recovery_share": 0.0, "skill_seconds": (10.0, 10.0)},
    "Up after 10 s of a new random command every 0.2 s": {"recovery_share": 0.0, "skill_seconds": (0.2, 0.2)},
    "Up 5 s after lying on the floor": {"recovery_share": 1.0},
}


class Reading(NamedTuple):
    is_up: Array
    velocity: Array
    turn: Array
    fist_speed: Array
    foot_height: Array


def make(policy: str, **settings: Any) -> Skills:
    """The policy's own task as it is evaluated, but without its pushes."""
    stored = load_trained(policy)
    evaluated = task_settings(stored.task | {"randomise": {}} | settings).for_evaluation()
    task = showing_for(arena.make(engine="native", **evaluated.to_dict()), stored.policy)
    assert isinstance(task, Skills)
    return task


def success_rate(policy: str, settings: dict[str, Any]) -> float:
    task = make(policy, **settings)
    played = selfplay.play(task, selfplay.load_player(policy, task), episodes=EPISODES, seed=SEED)
    return float(np.mean(played.summary["success_rate"]))


def hold_each_command(policy: str) -> tuple[list[str], Reading]:
    """Holds each unmirrored command for 5 s, from starts within random skills. Readings are (command, start, step)."""
    task = make(policy, recovery_share=0.0)
    player = selfplay.load_player(policy, task)
    rows = {name: row for row, (name, _) in enumerate(task.table.rows) if not name.startswith("mirrored-")}

    def step(state: State, _: None) -> tuple[State, Reading]:
        state = task.step(state, player.act(state.obs, task.spaces, jax.random.key(0)))
        now = task.moment(state)
        swings = task.body_state(now, ["left_hand", "right_hand"]).velocity[0] - now.players.velocity
        feet = task.body_state(now, ["left_foot", "right_foot"]).position[0]
        motion = now.memory.motion
        fist_speed = jnp.linalg.norm(swings, axis=1).max()
        return state, Reading(task.is_up(now), motion.velocity, motion.turn[0], fist_speed, feet[:, 2].max())

    def hold(row: Array, key: Array) -> Reading:
        readings = jax.lax.scan(step, task.holding(task.reset(key), row), length=round(5 / task.dt))[1]
        return jax.tree.map(lambda values: values[round(SETTLING_SECONDS / task.dt) :], readings)

    commands = jnp.array(list(rows.values())).repeat(STARTS)
    readings = jax.jit(jax.vmap(hold))(commands, jax.random.split(jax.random.key(SEED), len(commands)))
    return list(rows), jax.tree.map(lambda values: np.reshape(values, (-1, STARTS, *values.shape[1:])), readings)


def skill_table(names: list[str], seen: Reading) -> str:
    lines = ["| Skill | Up, % | Forward, m/s | Leftward, m/s | Turning, rad/s | Fist, m/s | Highest ankle, m |"]
    lines.append("|---" * 7 + "|")
    for row in range(0, len(names), 3):
        forward, leftward, _ = seen.velocity[row].mean(axis=(0, 1))
        turning = (seen.turn[row + 1].mean() - seen.turn[row + 2].mean()) / 2
        peaks = (np.median(values[row].max(axis=1)) for values in (seen.fist_speed, seen.foot_height))
        cells = [f"{100 * seen.is_up[row : row + 3].all(axis=2).mean():.0f}"]
        cells += [f"{round(float(value), 1) + 0.0}" for value in (forward, leftward, turning, *peaks)]
        lines.append(f"| `{names[row]}` | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policy", nargs="?", default="pretrained:skills")
    policy = parser.parse_args().policy
    print(skill_table(*hold_each_command(policy)), flush=True)
    rates = {name: success_rate(policy, settings) for name, settings in TRIALS.items()}
    for name, rate in rates.items():
        print(f"{name}: {rate:.1%} of {EPISODES} episodes")
    return int(min(list(rates.values())[:3]) < LEAST_UPRIGHT)


if __name__ == "__main__":
    raise SystemExit(main())
