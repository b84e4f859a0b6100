"""Dohyo's simulation: bodies, scenes, physics engines and tasks. It does not depend on any learning algorithm.

Each export is loaded when it is first used, so that a bot can import the observations without JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
