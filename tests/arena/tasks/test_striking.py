import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from arena.mdp.commands import PLAYS
from arena.mdp.world import Step
from arena.observations import soccer
from arena.scene.ball import Ball, place_ball
from arena.utils import frames

AT_REST, EAST = Ball(np.zeros(3), np.zeros(3)), np.array([[1.0, 0.0]])


@pytest.mark.parametrize("start", [(-2, 0.3), (0, 2), (2, -0.1), (0.6, 0.05)])
def test_a_run_up_from_anywhere_meets_the_ball_from_behind(start):
    xy = np.array([start], float)
    for _ in range(600):
        if frames.length(xy)[0] > 0.05:
            xy += 0.01 * soccer.run_up(xy, AT_REST, EAST)
    assert frames.length(xy)[0] <= 0.05
    assert frames.direction(xy)[0, 0] < -0.95


def test_a_body_is_as_near_as_the_nearest_point_of_its_spine():
    lying, upright = [0.5**0.5, 0, 0.5**0.5, 0], [1, 0, 0, 0]
    bodies = soccer.Bodies.at(np.array([[2.0, 1, 0], [0, -3, 1]]), np.array([lying, upright]), np.array([[0, 1]] * 3))
    offsets = bodies.nearest(np.array([[0.0, 1], [2.2, 0], [0, -2]]))
    np.testing.assert_allclose(offsets, [[2 - soccer.HALF_BODY, 0], [0, 1], [0, -1]], atol=1e-6)


def test_a_shot_pays_most_along_the_commanded_aim_and_costs_when_it_goes_backward():
    task, rows = arena.make("strike", engine="native"), [name for name, _ in PLAYS.rows]

    def paid(row, angle):
        now = task.first_moment(jax.random.key(0))
        world = now.world.replace(memory=now.world.memory.replace(row=row, goal=jnp.array([1.0, 0.0])))
        moments = [
            now.replace(world=world.replace(physics=place_ball(task.scene.model, world.physics, jnp.ones(2), velocity)))
            for velocity in (jnp.zeros(2), 2 * frames.unit(angle))
        ]
        return task.reward_shot(Step(*moments, jnp.zeros(1), jnp.array(False)))[0]

    cases = [("kick", 0), ("kick left", 0.35), ("kick left", -0.35), ("kick", 3), ("run", 0)]
    straight, aimed, wide, backward, untold = jax.jit(jax.vmap(paid))(
        jnp.array([rows.index(name) for name, _ in cases]), jnp.array([angle for _, angle in cases], jnp.float32)
    )
    assert [straight, aimed, backward, untold] == pytest.approx([4, 4, -2, 0], abs=1e-3)
    assert 0 < wide < 1
