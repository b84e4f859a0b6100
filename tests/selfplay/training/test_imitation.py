import io
import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from dohyo_bot import Export
from selfplay.evaluation import video
from selfplay.evaluation.replay import Replay
from tests.arena.motion.performers import as_bvh, stroll
from tests.helpers import rows

SMALL = ("--config.num_envs=4", "--config.agent.unroll=4", "--config.evaluation.every=0", "--config.report=False")
SMALL += ("--config.engine=native",)


def test_a_clip_is_imported_drawn_and_played_back(dohyo):
    Path("a.bvh").write_text(as_bvh(stroll()))
    figures = dohyo("--mirror", "motion", "a.bvh", "--end=0.5", "--out=a.npz")
    assert {"error", "penetration", "foot_slide", "clipped"} < set(figures)
    assert "would overwrite" in dohyo("motion", "a.npz", "--out=a.npz", status=2)
    assert dohyo("render", "a.npz", "--out=a.png", "--size=32x32")["episodes"] == [0]
    dohyo("test", "still", "--config=view_motion", "--config.task.motion=a.npz", "--episodes=1", "--save=played.npz")
    assert "no motion of player 1" in dohyo("motion", "played.npz", "--player=1", status=2)
    dohyo("motion", "played.npz", "--out=again.npz")
    clip, again = np.load("a.npz"), np.load("again.npz")
    assert (clip["fps"], clip["body_names"][0], clip["body_pos"].shape) == (30, "pelvis", (16, 15, 3))
    np.testing.assert_allclose(again["body_pos"], clip["body_pos"], atol=0.003)


def test_a_run_resumes_plays_and_exports_without_its_motion_s_file(dohyo):
    Path("a.bvh").write_text(as_bvh(stroll()))
    dohyo("--config=add", "--config.task.motion=a.bvh", "--config.total_steps=16", *SMALL)
    Path("a.bvh").unlink()
    shutil.move("runs/add", "moved")
    assert dohyo("--workdir=moved", "--config.total_steps=32")["step"] == 32
    assert "agent/discriminator/accuracy" in rows("moved")[-1]
    figures = dohyo("test", "moved", "--episodes=2", "--save=played.npz")
    assert 0 < figures["pose_error"] <= figures["tracking_error"] < 0.4
    dohyo("export", "moved")
    metadata = Export("policy.onnx").metadata
    assert (metadata["offsets_from"], metadata["task"]["motion"]) == ("reference", "a.bvh")
    replay = Replay.load("played.npz")
    with_ghost, without = (
        np.array(Image.open(io.BytesIO(video.render(each, [0], ".png", (64, 64)))))
        for each in (replay, replay._replace(frames=replay.frames._replace(ghost=None)))
    )
    assert (with_ghost != without).any(axis=-1).sum() > 100
    assert json.loads(str(np.load("moved/policy.npz")["header"]))["task"]["motion"] == "a.bvh"


def test_a_game_takes_a_style_and_its_policy_plays_without_the_clips(dohyo):
    Path("a.bvh").write_text(as_bvh(stroll()))
    styled = ("--config=sumo", "--config.agent.name=amp", "--config.total_steps=16", *SMALL)
    assert "name some in agent.motion" in dohyo(*styled, status=2)
    dohyo(*styled, "--config.agent.motion=a.bvh", "--config.agent.replay_size=64", "--init_from=pretrained:sumo")
    Path("a.bvh").unlink()
    assert dohyo("--workdir=runs/sumo", "--config.total_steps=32")["step"] == 32
    assert {"reward", "accuracy", "penalty"} < {
        key.removeprefix("agent/discriminator/") for key in rows("runs/sumo")[-1]
    }
    assert "motion" not in json.loads(str(np.load("runs/sumo/policy.npz")["header"]))["task"]
    shutil.rmtree("runs/sumo/motions")
    assert dohyo("match", "runs/sumo", "still", "--episodes=4")["wins"] >= 3
