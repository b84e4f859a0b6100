import shutil
from argparse import Namespace

import mujoco
import numpy as np
import pytest

import arena
import selfplay
from dohyo_bot import Bot, Export
from selfplay.cli.evaluation_config import choose_evaluation_config
from selfplay.config import bodies
from selfplay.config.recipes import plain, resolve
from selfplay.evaluation.replay import Replay
from selfplay.run.opening import plan_run
from selfplay.store.folder import RunFolder
from selfplay.store.players import load_trained
from tests.robots import HUMANOID, stool

SMALL = ["--config.num_envs=4", "--config.evaluation.every=0", "--config.report=False", "--config.task.seconds=0.2"]


def test_a_robots_run_resumes_plays_and_exports_without_its_files(dohyo, tmp_path):
    robot = [f"--config.task.robot.{key}={value}" for key, value in stool(tmp_path / "mine").items()]
    train = ["--config=robust", *robot, *SMALL, "--config.agent.hidden=8"]
    dohyo(*train, "--config.total_steps=256")
    assert "task.robot.control is position there" in dohyo(*train, "--config.task.robot.control=torque", status=2)
    shutil.rmtree(tmp_path / "mine")
    assert dohyo(*train, "--config.total_steps=256")["step"] == 256
    shutil.move("runs/robust/policy.npz", "alone.npz")

    assert "win_rate/blue" not in dohyo("match", "alone.npz", "pusher", "--episodes=2", "--save=bouts.npz")
    replay = Replay.load("bouts.npz")
    model = mujoco.MjModel.from_xml_string(replay.mjcf)
    assert (model.nmesh, model.body("1/pelvis").mass, replay.swapped) == (1, 7, False)
    assert "Use the body" in dohyo("tournament", "alone.npz", "pusher", status=2)

    plain_walk = Namespace(
        config="walk", recipe=plain(selfplay.shipped_config("walk")), overrides={}, engine=None, seed=0
    )
    assert choose_evaluation_config(plain_walk, {"": load_trained("alone.npz")}, False).task["robot"]["root"] == "trunk"
    dohyo("export", "alone.npz", "--config.task.robot.control=torque")
    export = Export("policy.onnx")
    data = mujoco.MjData(model := export.scene())
    Bot(export, model, opening=[[0.5, -1]]).control(data)
    assert (export.metadata["control"], data.ctrl.tolist()) == ("torque", [4, -8])


def test_recipes_leave_out_the_shipped_policies_that_cannot_move_a_robot(tmp_path):
    recipe = selfplay.shipped_config("you_shall_not_pass")
    assert resolve(recipe).evaluation.opponent == "pusher"
    recipe.task.robot.update(HUMANOID)
    plan = plan_run(RunFolder(tmp_path), recipe, None)
    assert (plan.parent, plan.record.config.evaluation.opponent) == (None, "random")
    with pytest.raises(arena.DohyoError, match="pusher can't play"):
        selfplay.load_player("pusher", arena.make("walk", robot=HUMANOID))


def test_each_side_can_start_from_a_policy_of_its_own(tmp_path):
    recipe = selfplay.shipped_config("arena")
    recipe.task.rival.update(stool(tmp_path / "mine"))
    plan = plan_run(RunFolder(tmp_path / "run"), recipe, "pretrained:sumo,pretrained:walk")
    assert len(plan.record.config.stages) == 1
    for role, name in (("red", "pretrained:sumo"), ("blue", "pretrained:walk")):
        ours, theirs = plan.parent.policy.for_role(role), load_trained(name).policy
        np.testing.assert_array_equal(ours.layers["layer_1"]["kernel"], theirs.layers["layer_1"]["kernel"])
    with pytest.raises(arena.DohyoError, match="one role and one body"):
        bodies.one_for_each_side([load_trained("pusher")] * 2, arena.make("sumo"))


def test_a_sweep_shows_a_walker_falling_to_hard_pushes_and_draws_it(dohyo, tmp_path):
    short = ["--episodes=8", "--config.task.seconds=1.5", "--config.task.randomise.push_every=0.2"]
    found = dohyo("test", "pretrained:walk", "--sweep=push=0,9", "--plot=push.svg", *short)
    assert [(point["value"], point["survival"]) for point in found["points"]] == [(0, 1), (9, 0)]
    assert found["points"][0]["intervals"]["survival"] == pytest.approx([0.676, 1], abs=0.001)
    assert "survival" in (tmp_path / "push.svg").read_text()
    for flag, message in {
        "--sweep=mas=1": "randomise.mass",
        "--sweep=mass=1,0": "0.1",
        "--plot=a.png": "--sweep",
    }.items():
        assert message in dohyo("test", "still", flag, status=2)
