"""Dohyo in other libraries' terms. Each module needs its library, which is an extra."""
