"""Range, depth and azimuth of a sperm whale from the clicks on one hydrophone."""

import lazy_loader

__version__ = "0.2.0.dev0"

# The names in `__init__.pyi` are imported on first use, so that `--help` does not wait for Dask.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
