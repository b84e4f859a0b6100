"""Workers that come and go. They play the worlds, and send rollouts through Redis to a learner."""
