"""Recipes. Each file has a `get_config()`, and `dohyo --config=NAME` finds it by name.

The first line of a recipe's docstring is its entry in `dohyo train --help`.
"""
