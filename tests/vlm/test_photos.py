import dataclasses

import numpy as np

from input_pipeline.encoders.smolvlm import SmolVlmFiles
from input_pipeline.photos.annotator import PhotoAnnotator
from input_pipeline.photos.options import PhotoOptions
from tests.photos.studio import draw
from tests.support import relative_error


def test_a_stored_extractor_computes_every_patch_and_a_new_one_comes_near(base):
    new, found = PhotoOptions(str(base)).new_extractor(False), {}
    for version in (3, new.version):
        annotator = PhotoAnnotator(dataclasses.replace(new, version=version), ["features"], {})
        scaled = annotator.scale(draw(), print)
        found[version] = scaled.for_encoder, next(annotator([scaled]))["features"]
    whole = SmolVlmFiles(base).connected_tower("float32", np.asarray, exact=True)
    stored, merged = (relative_error(x, whole(pixels[None])[0]) for pixels, x in found.values())
    assert stored < 1e-3 < merged < 0.5
