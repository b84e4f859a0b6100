"""Finds out whether Dohyo works on this machine."""
