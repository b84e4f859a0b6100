"""What `benchmarks/speed.py` times. Each module has `sumo` and `walker`, which return a dictionary of figures."""

STANDING = 0.9
"""A walker has stopped falling once its last 100 training episodes average this share of the time limit."""
