import jax.numpy as jnp
from flax import struct

from arena.utils.jit import jit_by_class


def scaler(factor):
    class Scaler(struct.PyTreeNode):
        value: float

        def scaled(self):
            return factor * self.value

    return Scaler


def test_each_class_is_traced_once_however_deep_it_lies():
    traced = []

    def scale(tree):
        traced.append(type(tree["inner"][0]))
        return tree["inner"][0].scaled()

    jitted = jit_by_class(scale)
    classes = [scaler(factor) for factor in range(100)]  # With so many, `jax.jit` nearly always confuses some.
    for _ in range(2):
        assert [int(jitted({"inner": [each(jnp.ones(()))]})) for each in classes] == list(range(100))
    assert traced == classes
