"""All that the captioning models share: training, decoding, scoring and the commands."""

import lazy_loader

# Names come from __init__.pyi on first use, so that --help need not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
