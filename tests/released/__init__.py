"""Holds Dohyo to its two promises: programs written against a release keep working, and its files keep opening.

The folder `e8b8dcf` has what that commit released. Never edit or regenerate it. If a test here fails, mend the
product, or add a migration. If a module moves, update only the import here.
"""
