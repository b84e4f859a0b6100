"""Adapters for other libraries. Each module imports its library, which may need an extra."""
