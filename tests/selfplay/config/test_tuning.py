import pytest

import selfplay
from selfplay.cli import overrides
from selfplay.config.recipes import plain, resolve
from selfplay.config.tuning import as_begun, mark_as_tuned


def recipe(unroll, share):
    config = selfplay.default_config("sumo")
    config.agent.unroll = unroll
    config.stages = [{"task": {"name": "walk"}}, {"anneal": ["alive"], "anneal_share": share}]
    mark_as_tuned(config, "agent.unroll", "stages.1.anneal_share")
    return plain(config)


@pytest.mark.parametrize("skipped_stages", [0, 1])
def test_a_run_keeps_its_own_values_of_the_tuned_settings(skipped_stages):
    stored = resolve(recipe(32, 0.3))
    stored = stored.model_copy(update={"stages": stored.stages[skipped_stages:]})
    assert as_begun(recipe(16, 0.1), stored) | {"tuned": None} == recipe(32, 0.3) | {"tuned": None}


def test_a_tuned_setting_that_the_user_changed_is_left_to_conflict():
    changed = overrides.apply(recipe(16, 0.1), {"agent.unroll": 8})
    assert as_begun(changed, resolve(recipe(32, 0.3)))["agent"]["unroll"] == 8
