"""Chooses the learner's opponents: the pool of past policies, how they are drawn, and where they play."""
