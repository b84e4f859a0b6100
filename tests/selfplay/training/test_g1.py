import jax
import mujoco
import numpy as np
import onnxruntime
import pytest

import arena
from agents.io import storage
from dohyo_bot import Export, RobotBot, RobotPolicy, play_episodes
from selfplay.cli.main import run
from selfplay.store import beyondmimic
from selfplay.store.players import load_trained
from selfplay.study import run_study
from tests.helpers import rows
from tests.robots import menagerie

pytestmark = pytest.mark.xdist_group("g1")
SCENE = menagerie("g1", "scene_mjx.xml")["mjcf"]
MODEL = f"--config.task.robot.mjcf={menagerie('g1')['mjcf']}"
SMALL = ["--config.num_envs=4", "--config.agent.unroll=4", "--config.agent.hidden=8", "--config.total_steps=48"]
SMALL += ["--config.evaluation.every=0", "--config.report=False", "--config.engine=native"]
SMALL += ["--config.agent.optimizer=adam", "--config.task.seconds=0.1"]
FORMATS = ("dohyo", "beyondmimic")


def trained(folder, *arguments):
    """Trains for three updates. It then exports the policy with large weights, so that every input matters."""
    assert run([*arguments, MODEL, *SMALL, f"--workdir={folder}"]) == 0
    stored = load_trained(str(folder))
    layers = stored.policy.layers | {"layer_1": jax.tree.map(lambda x: 10 * x, stored.policy.layers["layer_1"])}
    (folder / "bold.npz").write_bytes(storage.encode(stored._replace(policy=stored.policy.replace(layers=layers))))
    for name in FORMATS:
        assert run(["export", str(folder / "bold.npz"), f"--format={name}", f"--out={folder / name}.onnx"]) == 0
    return folder


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    clip = tmp_path_factory.mktemp("clip") / "wave.npz"
    importing = ["motion", "generated:wave", "--config=g1_track", MODEL, "--end=0.3", "--no-loop", f"--out={clip}"]
    assert run(importing) == 0
    more = f"--config.task.motion={clip}", "--config.task.observations.history=2"
    return trained(tmp_path_factory.mktemp("tracker"), "--config=g1_track", *more)


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("walker"), "--config=g1_walk")


@pytest.mark.parametrize("recipe", ["g1_track", "g1_walk"])
def test_a_recipe_says_where_to_get_the_model(dohyo, recipe):
    assert "github.com/google-deepmind/mujoco_menagerie" in dohyo(f"--config={recipe}", status=2)


def test_a_tracker_is_symmetric_and_is_tested_on_its_whole_clip(dohyo, tracker):
    assert (len(rows(tracker)), load_trained(str(tracker)).policy.symmetric) == (3, True)
    figures = dohyo("test", tracker, "--episodes=2")
    assert (figures["mean_ep_len"], figures["success_rate"], figures["ended_by/clip_end"]) == (15, 1, 1)
    assert 0 < figures["pose_error"] < 0.1


def test_a_walker_can_be_studied(walker, tmp_path):
    study = {"policy": str(walker), "episodes": 2, "phases": [{"name": "baseline"}], "report": {"clips": 0}}
    assert 0 < run_study(study, tmp_path)["phases"]["baseline"]["safety_score"] <= 1


def test_the_export_has_what_beyondmimics_deployment_code_reads(tracker):
    session = onnxruntime.InferenceSession(tracker / "beyondmimic.onnx")
    shapes = {each.name: each.shape[1:] for each in (*session.get_inputs(), *session.get_outputs())}
    assert list(shapes.items()) == [
        *{"obs": [58 + 2 * 96], "time_step": [1], "actions": [29], "joint_pos": [29], "joint_vel": [29]}.items(),
        *{"body_pos_w": [14, 3], "body_quat_w": [14, 4], "body_lin_vel_w": [14, 3], "body_ang_vel_w": [14, 3]}.items(),
    ]
    metadata = session.get_modelmeta().custom_metadata_map
    assert metadata["observation_names"] == "command,motion_anchor_ori_b,base_ang_vel,joint_pos,joint_vel,actions"
    assert metadata["observation_history_lengths"] == "1,2,2,2,2,2"
    assert (metadata["command_names"], metadata["anchor_body_name"]) == ("motion", "torso_link")
    assert metadata["body_names"].startswith("pelvis,left_hip_roll_link,left_knee_link,")
    assert metadata["joint_names"].split(",")[3] == "left_knee_joint"
    knee = [metadata[key].split(",")[3] for key in ("joint_stiffness", "joint_damping", "default_joint_pos")]
    assert np.float64(knee) == pytest.approx([99.098, 6.309, 0.669], abs=1e-3)
    blank = np.zeros((1, 250), np.float32)
    first, last, later = (session.run(["joint_pos"], {"obs": blank, "time_step": [[t]]})[0] for t in (0.0, 15.0, 99.0))
    assert (first != last).any()
    assert (last == later).all()
    assert not session.run(["actions"], {"obs": blank, "time_step": [[0.0]]})[0].any()
    assert metadata["run_path"] == "bold.npz"


@pytest.mark.parametrize("name", ["tracker", "walker"])
def test_on_the_original_model_both_exports_ask_for_the_torques_that_training_would(request, name):
    folder = request.getfixturevalue(name)
    stored = load_trained(str(folder / "bold.npz"))
    silent = {"noise": dict.fromkeys(stored.task["observations"]["noise"], 0)}
    settings = stored.task | {"observations": stored.task["observations"] | silent, "randomise": {}}
    task = arena.make(engine="native", **arena.tasks.task_settings(settings).for_evaluation().to_dict())
    model = mujoco.MjModel.from_xml_path(SCENE)
    bots = [RobotBot(RobotPolicy.load(folder / f"{each}.onnx"), model) for each in FORMATS]
    data = mujoco.MjData(model)
    step = jax.jit(task.step)
    state = jax.jit(task.reset)(jax.random.key(1))
    for _ in range(4):
        action = np.clip(stored.policy.distribution(state.obs["state"]).mode(), -1, 1)
        assert 0.02 < np.abs(action).mean() < 0.9
        data.qpos, data.qvel = state.world.physics.qpos, state.world.physics.qvel
        gain, damping, limit = (task.joint_layout.table(key)[0] for key in ("gain", "damping", "torque_limit"))
        torques = gain * (task.servo_targets(state.world, action)[0] - data.qpos[7:]) - damping * data.qvel[6:]
        for bot in bots:
            bot.command = getattr(state.world.memory, "command", [None])[0]
            for _ in range(bot.action_repeat):
                bot.control(data)
            np.testing.assert_allclose(data.qfrc_applied[6:], np.clip(torques, -limit, limit), atol=0.05)
        state = step(state, action)


def test_the_bot_plays_whole_episodes_and_sees_a_fall(tracker, walker):
    tracked = play_episodes(RobotPolicy.load(tracker / "beyondmimic.onnx"), SCENE, episodes=2)
    assert 0 < tracked["tracking_error"] < 0.3
    policy = RobotPolicy.load(walker / "beyondmimic.onnx")
    assert play_episodes(policy, SCENE, episodes=1)["success_rate"] == 1
    policy.rules["seconds"] = 5
    assert play_episodes(policy, SCENE, episodes=1)["success_rate"] == 0
    limp = RobotPolicy.load(tracker / "dohyo.onnx")
    limp.rules["height_tolerance"] = 1e-4
    assert play_episodes(limp, SCENE, episodes=1)["success_rate"] == 0


def test_the_wrong_file_or_policy_is_explained(dohyo, tracker, walker, tmp_path):
    policy = RobotPolicy.load(walker / "dohyo.onnx")
    for scene, message in {
        menagerie("g1")["mjcf"]: "has no floor",
        menagerie("h1", "scene.xml")["mjcf"]: "no joint 'left_hip_pitch_joint'",
        "missing.xml": "Can't read missing.xml",
    }.items():
        with pytest.raises(arena.DohyoError, match=message):
            play_episodes(policy, scene)
    with pytest.raises(arena.DohyoError, match="is a BeyondMimic export"):
        Export(walker / "beyondmimic.onnx")
    assert "track and velocity, not walk" in dohyo("export", "pretrained:walk", "--format=beyondmimic", status=2)
    stored = load_trained(str(walker))
    task = arena.make("track", "native", motion="generated:all")
    with pytest.raises(arena.DohyoError, match="holds one clip, and the task has 3"):
        beyondmimic.encode(stored, task, "")
    privileged = stored._replace(policy=stored.policy.replace(features=("height",)))
    with pytest.raises(arena.DohyoError, match="observes height, which deployment code can't"):
        beyondmimic.encode(privileged, arena.make("velocity", "native"), "")
