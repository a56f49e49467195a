"""TCIC: a Transformer with theme nodes over scene graphs (Fan et al., IJCAI 2021)."""

from input_pipeline.imports import lazy_names

__getattr__, __dir__, __all__ = lazy_names(__name__, __file__)
