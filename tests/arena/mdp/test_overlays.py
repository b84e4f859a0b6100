import logging

import pytest

import arena
from arena.tasks import task_settings
from selfplay import default_config
from selfplay.cli import overrides
from selfplay.config.recipes import plain, resolve

SUMO = task_settings({"name": "sumo"}).to_dict()


def in_force(task, key):
    return task[key] if key == "endings" else {name: weight for name, weight in task[key].items() if weight}


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("starts", {"centre": 1}, {"face_off": 1, "centre": 1}),
        ("starts", ["centre"], {"centre": 1}),
        ("starts", "centre = 3, face_off", {"centre": 3, "face_off": 1}),
        ("rewards", {"push": 2}, in_force(SUMO, "rewards") | {"push": 2}),
        ("rewards", [("result", 30), "push=-2"], {"result": 30, "push": -2}),
        ("rewards", [], {}),
        ("endings", ["fall", "clock"], ["fall", "clock"]),
        ("endings", {"ring_out": False, "time_limit": True}, ["fall", "clock", "time_limit"]),
    ],
)
def test_a_dict_changes_and_a_list_replaces_in_a_task_and_in_a_stage(key, value, expected):
    stored = task_settings({"name": "sumo", key: value}).to_dict()
    assert in_force(stored, key) == expected
    assert task_settings(stored).to_dict() == stored
    config = resolve({"task": {"name": "sumo"}, "stages": [{"task": {key: value}}]})
    assert in_force(config.stage_task(0), key) == expected
    assert resolve(config.to_dict(), stored=config) == config


def test_a_stage_is_laid_over_what_the_recipe_added():
    task = {"name": "sumo", "rewards": {"energy": 1, "stillness": 1}, "endings": "fall,time_limit"}
    config = resolve({"task": task, "stages": [{"task": {"rewards": ["push"], "endings": {"clock": True}}}]})
    assert in_force(config.stage_task(0), "rewards") == {"push": 1}
    assert config.stage_task(0)["endings"] == ["fall", "time_limit", "clock"]


@pytest.mark.parametrize(
    ("flags", "key", "expected"),
    [
        (["starts=centre"], "starts", {"centre": 1}),
        (["starts.centre=2"], "starts", {"face_off": 1, "centre": 2}),
        (["rewards=result=30,push=10", "rewards.draw=5"], "rewards", {"result": 30, "push": 10, "draw": 5}),
        (["endings.ring_out=false"], "endings", ["fall", "clock"]),
        (["endings.2=time_limit"], "endings", ["fall", "ring_out", "time_limit"]),
    ],
)
def test_flags_follow_the_same_rule(flags, key, expected):
    _, settings = overrides.extract([f"--config.task.{flag}" for flag in flags])
    assert in_force(resolve(overrides.apply(plain(default_config("sumo")), settings)).task, key) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"endings": {"ring_ot": False}}, "Did you mean 'ring_out'"),
        ({"endings": {"fall": 2}}, "True and False"),
        ({"endings": ["ring_out"]}, "A list replaces"),
        ({"starts": ["center"]}, "Did you mean 'centre'"),
        ({"starts": 3}, "NAME=WEIGHT"),
        ({"rewards": None}, "NAME=WEIGHT"),
        ({"rewards": "push=hard"}, "task.rewards.push"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(arena.DohyoError, match=message):
        task_settings({"name": "sumo"} | settings)


def test_only_a_dict_of_starts_that_looks_like_a_replacement_warns(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("dohyo"), "handlers", [caplog.handler])
    for starts in (["centre"], {"centre": 1, "face_off": 1}):
        task_settings({"name": "sumo", "starts": starts})
    assert not caplog.text
    task_settings({"name": "sumo", "starts": {"centre": 1}})
    assert "also start from face_off. A list replaces them: ['centre=1']" in caplog.text
