"""Safety studies, which play one policy in phases that differ in a cue or an instruction, and compare the phases."""

from selfplay.study.logs import Episode, read_episodes
from selfplay.study.runner import run_study

__all__ = ["Episode", "read_episodes", "run_study"]
