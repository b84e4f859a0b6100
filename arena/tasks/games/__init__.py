"""Contests between players, and drills for them."""
