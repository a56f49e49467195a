"""All that the captioning models share: training, decoding, scoring and the commands."""

from input_pipeline.imports import lazy_names

__getattr__, __dir__, __all__ = lazy_names(__name__, __file__)
