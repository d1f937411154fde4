"""Neuroevolution of weights and structure, with whole populations as tensors.

The names in `__init__.pyi` load on first use, so importing the package is instant and changes no
JAX setting.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
