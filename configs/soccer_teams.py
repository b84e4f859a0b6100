"""Trains `pretrained:soccer` from the shipped striker: first one against one, and then in teams of one and of two."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("soccer", "soccer_ppo")
    config.init_from = "pretrained:strike"
    settling = {"learning_rate": 8e-4, "final_learning_rate_share": 0.05, "final_entropy_weight_share": 0.3}
    # Attention is slow, and is of little use until there is a teammate.
    in_teams = {"variants": [{"team_size": 2}], "agent": settling | {"attention": 16, "cover_weight": 0.3}}
    config.stages = [{"share": 28}, {"share": 10} | in_teams]
    config.task.observations.actor = ["default", "cover", "footwork"]
    # These players get up, so a game goes on when all of them have fallen.
    config.task.endings = ["goal", "idle", "clock"]
    game = {"result": 40.0, "win_probability": 0.0, "knock_down": 10.0}
    shooting = {"ball_to_goal": 4.0, "on_goal": 5.0, "near_ball": 0.0, "alignment": 0.0, "touch": 0.0}
    gait = {"down": 1.0, "upright": 0.5, "posture": 0.3, "smoothness": 0.05, "energy": 0.0}
    config.task.rewards.update(game | shooting | gait | {"chase_or_cover": 1.0})
    config.agent.update(getup_weight=0.1, cover_weight=0.0, gae_lambda=0.93, entropy_weight=0.003, max_std=0.7)
    use_soap(config, unroll=32, learning_rate=1e-3, final_learning_rate_share=0.3)
    config.sizes.cpu.update(total_steps=38_000_000, checkpoint_every=2_000_000)
    config.sizes.cpu.agent = {"hidden": (192, 128), "minibatch_size": 2048}
    config.sizes.cpu.league = {"snapshot_every": 204_800}
    config.sizes.accelerator.total_steps = 400_000_000
    config.league.self_play_share = 0.8
    # This opponent stays down after a fall, so the learner keeps practising how to get past a fallen body.
    config.league.seeds = ["pretrained:walk"]
    config.evaluation.opponent = "still"
    return config
