"""Trains one recipe over several seeds and a grid of settings, and summarises the runs."""
