"""Trains a soccer player in teams of one and of two, starting from the shipped striker."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("soccer")
    config.init_from = "pretrained:strike"
    config.stages = [{"variants": [{"team_size": 2}]}]
    config.task.observations.actor = ["default", "cover"]
    config.task.team_spirit = 0.3
    # These players get up, so a game goes on when all of them have fallen.
    config.task.endings = ["goal", "idle", "clock"]
    game = {"result": 30.0, "win_probability": 10.0, "knock_down": 0.0}
    shooting = {"ball_to_goal": 2.0, "on_goal": 6.0, "near_ball": 0.0, "alignment": 0.0, "touch": 0.0}
    gait = {"down": 2.0, "upright": 0.5, "posture": 0.5, "smoothness": 0.1, "energy": 0.001}
    config.task.rewards.update(game | shooting | gait | {"chase_or_cover": 1.5})
    use_soap(config, attention=16, learning_rate=7e-4, entropy_weight=0.001, final_entropy_weight_share=0.0)
    config.sizes.cpu.total_steps = 20_000_000
    config.sizes.cpu.checkpoint_every = 2_000_000
    config.sizes.cpu.agent = {"minibatch_size": 2048}
    config.sizes.accelerator.total_steps = 400_000_000
    config.league.self_play_share = 0.7
    # This opponent only stands, so the learner keeps practising how to get past a body that doesn't give way.
    config.league.seeds = ["pretrained:getup"]
    config.evaluation.opponent = "still"
    return config
