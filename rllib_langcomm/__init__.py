"""An RLlib plugin that trains teams of agents to communicate in a few bits that people can read.

The names in `__init__.pyi` are imported on first use, because Ray and torch take seconds to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
