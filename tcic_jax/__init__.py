"""TCIC: a Transformer with theme nodes over scene graphs (Fan et al., IJCAI 2021)."""

import lazy_loader

# Names come from __init__.pyi on first use, so that --help need not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
