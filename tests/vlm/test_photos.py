import dataclasses

import numpy as np
from PIL import Image

from input_pipeline.encoders.smolvlm import SmolVlmFiles
from input_pipeline.photos.annotator import PhotoAnnotator
from input_pipeline.photos.options import PhotoOptions
from tests.encoders.tiny import SIDE
from tests.support import relative_error


def test_only_a_new_extractor_merges_patches_and_only_a_blank_photos(base):
    busy = np.random.default_rng(0).integers(0, 256, (2, SIDE, SIDE, 3), np.uint8)
    product = np.full_like(busy[0], 255)
    product[:3, :3] = 0
    photos = [Image.fromarray(pixels) for pixels in (busy[0], product, busy[1])]
    new = PhotoOptions(str(base)).new_extractor(False)
    whole = SmolVlmFiles(base).connected_tower("float32", np.asarray)
    for version, merged in {3: [], new.version: [1]}.items():
        annotator = PhotoAnnotator(dataclasses.replace(new, version=version), ["features"], {})
        scaled = [annotator.scale(photo, print) for photo in photos]
        expected = whole(np.stack([each.for_encoder for each in scaled]))
        found = [arrays["features"] for arrays in annotator(scaled)]
        errors = np.array(list(map(relative_error, found, expected)))
        assert np.flatnonzero(errors > 1e-3).tolist() == merged
        assert errors.max() < 0.5
