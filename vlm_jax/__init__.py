"""SmolVLM: a pretrained captioner, to use as it is or to tune with LoRA."""

from input_pipeline.imports import lazy_names

__getattr__, __dir__, __all__ = lazy_names(__name__, __file__)
