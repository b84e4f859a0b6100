"""What `benchmarks/speed.py` times. Each measurement is a function that returns a dictionary of figures."""

RELEASED_PPO = {"agent.unroll": 32, "agent.minibatch_size": 1024, "agent.epochs": 2, "agent.learning_rate": 8e-4}
"""The settings of version 0.1.0 on a CPU, with Adam and 512 worlds. Rates are compared under these."""
STANDING = 0.9
"""A walker has stopped falling once its last 100 training episodes average this share of the time limit."""
