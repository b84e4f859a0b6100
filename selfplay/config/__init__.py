"""How a recipe becomes a checked config."""
