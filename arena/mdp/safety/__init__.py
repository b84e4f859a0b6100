"""Safety measures for any humanoid task: a reading for each step, and a score for each episode."""
