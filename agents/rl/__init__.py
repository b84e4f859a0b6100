"""Agents that learn from the task's reward."""
