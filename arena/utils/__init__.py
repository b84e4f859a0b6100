"""Basics that every other folder uses: errors, registries, settings, arrays and coordinate frames."""
