"""What players observe. The bot imports these modules, so they must not import JAX."""
