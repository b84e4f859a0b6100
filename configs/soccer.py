"""Trains a soccer player one against one, with a plain network. It makes `pretrained:soccer-v1`."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("soccer")
    config.init_from = "pretrained:strike-v1"
    game = {"result": 30.0, "win_probability": 10.0, "knock_down": 10.0}
    shooting = {"ball_to_goal": 2.0, "chase": 1.0, "on_goal": 6.0, "near_ball": 0.0, "alignment": 0.0, "touch": 0.0}
    gait = {"upright": 0.5, "posture": 0.5, "smoothness": 0.1, "energy": 0.001}
    config.task.rewards.update(game | shooting | gait)
    config.agent.gae_lambda = 0.95
    config.agent.learning_rate = 5e-4
    config.sizes.cpu.total_steps = 14_000_000
    config.sizes.accelerator.total_steps = 400_000_000
    config.league.self_play_share = 0.7
    # Opponents with this much noise often fall, so the learner keeps practising how to get past a fallen body.
    config.league.opponent_beta = 0.2
    config.evaluation.opponent = "still"
    return config
