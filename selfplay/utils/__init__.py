"""Helpers for files, processes and devices."""
