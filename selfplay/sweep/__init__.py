"""One recipe over seeds and a grid of settings, and what the runs add up to."""
