"""Tasks that follow reference motion."""
