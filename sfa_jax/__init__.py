"""SFA: two LSTMs with scene-factored attention (Shen et al., 2019)."""

from input_pipeline.imports import lazy_names

__getattr__, __dir__, __all__ = lazy_names(__name__, __file__)
