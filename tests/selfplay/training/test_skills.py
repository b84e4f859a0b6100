import json

import jax
import numpy as np
import pytest

import agents
import arena
import selfplay
from agents import Controller
from agents.io.export import encode
from dohyo_bot import Export
from selfplay.evaluation.poses import judge_for
from selfplay.store.players import load_trained, showing_for
from selfplay.store.shipped import SHIPPED
from selfplay.watch.show import Blend, Cast, Show
from selfplay.workers.contract import Orders
from selfplay.workers.wire import size_of
from tests import toys

KEY = jax.random.PRNGKey(0)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_policy_fits_its_own_task_without_any_other_file(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = load_trained(name)
    assert "/" not in json.dumps(stored.task)  # A full path could be found from here too.
    spaces = showing_for(arena.make(engine="native", **stored.task), stored.policy, stored.controller).spaces.merged()
    spaces = stored.controller.spaces(spaces) if stored.controller else spaces
    assert set(stored.policy.features) <= set(spaces.features)
    assert stored.policy.actions == spaces.actions


def test_a_new_policy_has_rehearsed_the_clip():
    task = arena.MotionObservations(arena.make("amp"))
    agent = agents.AGENTS["amp"](agents.AGENTS["amp"].Settings(hidden=(32,), rehearsal=300), task.spaces)
    policy = agent.policy(jax.jit(agent.init)(KEY))
    features, actions = jax.jit(jax.vmap(task.spaces.style.example))(jax.random.split(KEY, 64))
    assert (
        np.square(policy.best(features) - actions).sum() < 0.25 * np.square(actions - actions.mean(axis=0)[None]).sum()
    )


def test_workers_are_not_sent_the_replay():
    trainer = selfplay.Trainer(toys.recipe("mime", learner="amp"))
    state = jax.eval_shape(trainer.init, KEY)
    assert size_of(state.agent) - size_of(Orders.of(state, trainer.agent).agent) == size_of(state.agent.replay)


def test_the_shipped_skills_stay_near_a_clip_and_can_be_held_and_blended():
    show = Show(
        lambda game, trained: trained["pretrained:ase"].task, "native", Cast(None, ("pretrained:ase",) * 2, (1, 1), 0)
    )
    assert len(show.task.clips) == 3
    ends = []
    for share in (0.0, 1.0):
        show.seek(0)
        show.hold(blend := Blend(share=share))
        for _ in range(45):
            show.advance()
        np.testing.assert_allclose(show.state.obs["state"][0, -8:], blend.latent(8), atol=1e-6)
        ends.append(show.state.world.physics.qpos)
        assert not show.state.done
    assert np.abs(ends[0] - ends[1]).max() > 0.3
    judge = judge_for(show.task)
    for state in show.history:
        judge(
            np.zeros(1, int),
            None,
            jax.tree.map(lambda x: x[None], state.replace(truncated=np.array(state is show.state))),
        )
    assert 0.01 < judge.errors.item() < 0.25
    show.hold(None)
    show.advance()
    assert not np.allclose(show.state.world.memory.latent, blend.latent(8))


def test_an_export_over_latents_acts_as_jax_does(tmp_path):
    stored = load_trained("pretrained:ase")
    controller = Controller.of(stored.policy, None, repeat=5)
    spaces = arena.Spaces(stored.policy.features[:-8], stored.policy.actions)
    top = agents.AGENTS["ppo"](agents.AGENTS["ppo"].Settings(hidden=(4,)), controller.spaces(spaces))
    stack = stored._replace(policy=top.policy(top.init(KEY)), controller=controller)
    (tmp_path / "a.onnx").write_bytes(encode(stack, {}))
    obs, action = jax.random.normal(KEY, (16, len(spaces.features))) / 4, jax.random.uniform(KEY, (16, 8), minval=-1)
    expected = controller.act({"state": obs}, spaces, controller.command(action))
    np.testing.assert_allclose(Export(tmp_path / "a.onnx").follow(np.array(obs), np.array(action)), expected, atol=1e-5)
