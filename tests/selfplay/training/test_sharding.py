from tests.helpers import finish, python

PROGRAM = """
import jax, jax.numpy as jnp, numpy as np
from selfplay.training.sharding import call_sharded

def function(state):
    constant = jnp.asarray(np.zeros(0, np.float32))
    rows = jax.vmap(lambda row, empty: jnp.concatenate([row, empty, constant]))(state["rows"], state["empty"])
    return state | {"rows": rows + jax.lax.axis_index("worlds")}

mesh, split = jax.sharding.Mesh(jax.devices(), ("worlds",)), jax.P("worlds")
step = jax.jit(lambda state: call_sharded(function, mesh, (split,), split, state))
state = {"rows": np.zeros((4, 1), np.float32), "empty": np.zeros((4, 0), np.float32), "unused": None}
(call,) = (each for each in step.trace(state).jaxpr.eqns if each.primitive.name == "shard_map")
state = step(step(state))
print([each.aval.shape for each in call.invars], state["rows"].tolist(), state["empty"].shape)
"""


def test_no_empty_argument_or_constant_enters_shard_map():
    printed, _ = finish(python("-c", PROGRAM, devices=2))
    assert printed == "[(4, 1)] [[0.0], [0.0], [2.0], [2.0]] (4, 0)\n"
