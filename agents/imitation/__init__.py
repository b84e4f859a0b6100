"""Agents that learn from motion clips."""
