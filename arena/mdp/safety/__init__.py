"""Safety measures for any humanoid task: what each step shows, and what an episode adds up to."""
