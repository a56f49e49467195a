"""From a user's files to batches."""

import lazy_loader

# On first use, since `python -m input_pipeline.extract` must not find itself imported already.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
