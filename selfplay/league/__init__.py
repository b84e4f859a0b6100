"""Whom the learner plays: the pool, the draw from it, and the exploiters that join it."""
