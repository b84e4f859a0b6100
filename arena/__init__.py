"""The world: bodies, scenes, engines and tasks. It knows no learner.

Its exports load when they are first used, so that a bot can import the observation without JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
