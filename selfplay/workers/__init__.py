"""Distributed training, in which workers play the worlds and send rollouts through Redis to a learner."""
