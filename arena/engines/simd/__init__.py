"""MuJoCo's equations in plain JAX, specialised to one model, with the worlds on the last axis of every array."""
