import pytest

from arena import DohyoError
from selfplay import shipped_config
from selfplay.config.recipes import resolve


def test_skills_without_a_controller_are_refused():
    recipe = shipped_config("boxing_joints")
    recipe.control.skills = ("jab",)
    with pytest.raises(DohyoError, match="controller names no policy"):
        resolve(recipe)
