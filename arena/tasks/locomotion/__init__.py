"""Tasks for one body that moves about."""
