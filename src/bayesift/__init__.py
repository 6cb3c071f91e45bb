"""Which variables, and which stretches of a curve, explain a response.

The public names are listed in ``__init__.pyi`` and imported on first use, so that an exact fit
never pays for importing PyMC.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
