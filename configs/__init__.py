"""Recipes. Each file has a `get_config()`, and `dohyo --config=NAME` finds it by name."""
