"""Vectorized multi-agent envs, their PettingZoo wrappers and their text interfaces.

Names are imported lazily, so that a command's `--help` does not import gymnasium.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
