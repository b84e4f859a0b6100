"""Safety studies: one policy in several phases that differ in a cue or an instruction, compared episode by episode."""

from selfplay.study.logs import Episode, read_episodes
from selfplay.study.runner import run_study

__all__ = ["Episode", "read_episodes", "run_study"]
