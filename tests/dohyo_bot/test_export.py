import jax
import numpy as np
import onnx
import pytest

import arena
import selfplay
from agents.io.storage import StoredPolicy
from agents.policies.beta import Temperature, temper
from arena.tasks import task_settings
from dohyo_bot import Export
from selfplay.store import export
from selfplay.store.players import load_trained
from tests import toys
from tests.helpers import assert_same

pytestmark = pytest.mark.xdist_group("exports")
KEY = jax.random.key(0)


def test_actions_match_jax_s_to_1e_5(exported):
    policy = load_trained("pretrained:sumo").policy
    noise = np.random.default_rng(0).normal(size=(2000, len(policy.features)))
    noise[:100, 3] = 30  # past the normaliser's clip
    obs = np.float32(np.array(policy.obs_mean) + np.array(policy.obs_std) * noise)
    expected = policy.act({"state": obs}, arena.Spaces(policy.features, policy.actions), KEY)
    np.testing.assert_allclose(Export(exported["sumo"]).act(obs), expected, atol=1e-5, rtol=0)


def test_the_metadata_describes_the_scene_that_it_holds(exported):
    sumo = Export(exported["sumo"])
    model, metadata = sumo.scene(), sumo.metadata
    servos = [model.actuator(f"1/{joint}") for joint in metadata["joints"]]
    assert [servo.id for servo in servos] == list(range(21, 42))
    assert [servo.gainprm[0] for servo in servos] == metadata["gains"]
    assert [servo.forcerange[1] for servo in servos] == metadata["torque_limits"]
    assert model.dof_damping[6:27].tolist() == pytest.approx(metadata["damping"])
    assert metadata["control_rate"] * metadata["action_repeat"] * model.opt.timestep == pytest.approx(1, abs=1e-5)
    assert metadata["features"] == list(arena.make("sumo").spaces.features)


def test_an_export_is_a_policy_again(exported):
    original, again = load_trained("pretrained:sumo"), load_trained(str(exported["sumo"]))
    assert_same(original.policy, again.policy)
    assert (task_settings(original.task), original.step) == (task_settings(again.task), again.step)


@pytest.mark.parametrize(("task", "betas"), [("quiz", (1, 0.7, 0, -0.5, -1)), ("reach", (1, 0.8, 0.5, 0))])
def test_beta_and_temperature_mean_the_same_with_and_without_jax(tmp_path, task, betas):
    trainer = selfplay.Trainer(toys.recipe(task))
    policy = trainer.agent.policy(trainer.agent.init(KEY))
    policy = policy.replace(layers=jax.tree.map(lambda weights: 8 * weights, policy.layers))
    (tmp_path / "toy.onnx").write_bytes(export.encode(StoredPolicy(policy, {}, 0), trainer.task))
    obs, random = np.full((20_000, len(policy.features)), 0.4, np.float32), np.random.default_rng(0)
    for beta in betas:
        ours = Export(tmp_path / "toy.onnx").act(obs, beta, random)
        theirs = np.asarray(temper(policy, beta).act({"state": obs}, trainer.task.spaces, KEY))
        assert (ours.mean(), ours.std()) == pytest.approx((theirs.mean(), theirs.std()), abs=0.025)
    for temperature in (0, 0.5, 3):
        ours = Export(tmp_path / "toy.onnx").act(obs, random=random, temperature=temperature)
        theirs = np.asarray(temper(policy, Temperature(temperature)).act({"state": obs}, trainer.task.spaces, KEY))
        assert (ours.mean(), ours.std()) == pytest.approx((theirs.mean(), theirs.std()), abs=0.025)


@pytest.mark.parametrize("reader", [Export, lambda path: load_trained(str(path))])
def test_files_that_are_no_exports_are_explained(exported, tmp_path, reader):
    model, path = onnx.load(exported["walk"]), tmp_path / "x.onnx"
    path.write_bytes(model.SerializeToString()[:5000])
    with pytest.raises(arena.DohyoError, match="damaged"):
        reader(path)
    for metadata, message in [({"kind": '"export"', "format": "3"}, "Upgrade"), ({}, "not a Dohyo export")]:
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, path)
        with pytest.raises(arena.DohyoError, match=message):
            reader(path)


@pytest.mark.parametrize(
    ("name", "unknown"),
    [("walk", []), ("getup", []), ("soccer", []), ("steer", ["nearby", "command"])],
)
def test_the_features_that_a_bot_cannot_compute_are_named(name, unknown):
    stored = load_trained(f"pretrained:{name}")
    assert export.unknown_to_bots(stored, arena.make(engine="native", **stored.task)) == unknown
