import pytest

from arena.scene.scene import PhysicsSettings
from selfplay.config import bodies
from selfplay.store.players import load_trained


@pytest.mark.parametrize(
    ("physics", "expected"),
    [
        ({}, []),
        ({"jacobian": "dense", "graph_mode": "warp_staged"}, []),
        ({"solver": "cg"}, ["physics"]),
        ({"max_contacts": 40}, []),
        ({"max_contacts": 2}, ["physics"]),
    ],
)
def test_only_physics_that_moves_a_body_otherwise_counts_as_a_change(physics, expected):
    old = load_trained("pusher").task
    assert bodies.changes(old, old | {"physics": PhysicsSettings.parse(old["physics"] | physics).to_dict()}) == expected
