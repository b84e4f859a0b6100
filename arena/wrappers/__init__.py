"""Wrappers, which take a task and return a task."""
