import jax
import numpy as np
import pytest
from PIL import Image

import vlm_jax
from benchmarks.pretrained import chat_of, in_transformers
from input_pipeline.data.batch import Shape, collate
from input_pipeline.photos.extractor import Extractor
from input_pipeline.text.vocabulary import END, UNKNOWN
from tests.encoders.conftest import transformers  # noqa: F401
from tests.support import ROOT, relative_error

pytestmark = [pytest.mark.extras, pytest.mark.usefixtures("in_float32")]
PHOTOS = [str(ROOT / "docs" / name) for name in ("camera.jpg", "coffee.jpg")]


def test_real_weights_give_its_logits_and_greedy_captions(transformers, monkeypatch):  # noqa: F811
    import torch

    monkeypatch.setattr(Extractor, "is_exact", True)  # as for runs that were stored earlier
    name, ours = vlm_jax.FAMILY.encoder, vlm_jax.load()
    examples = ours.examples(PHOTOS)
    captions = ours.caption(examples, beam_size=1)
    assert captions == in_transformers(ours.config, "float32", 2)(PHOTOS)

    processor = transformers.AutoProcessor.from_pretrained(name, do_image_splitting=False)
    chat = chat_of(processor, ours.config)
    inputs = processor(
        text=f"{chat} {captions[1]}", images=[Image.open(PHOTOS[1])], return_tensors="pt"
    )
    network = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype="float32")
    with torch.inference_mode():
        expected = network(**inputs).logits[0].numpy()

    vocabulary = ours.vocabulary
    tokens = np.array([[[*vocabulary.encode(vocabulary.tokenize(captions[1])), END]]])
    batch = collate(examples[1:], range(1), Shape(64), ours.schema, ["features"])
    found = jax.jit(lambda model: model(batch._replace(captions=tokens)))(ours.model)[0, 0]
    written = [END, *range(UNKNOWN + 1, vocabulary.size)]
    theirs = np.array(vocabulary.rows)[written]
    # The two libraries' filters round some pixels differently.
    assert relative_error(found[:, written], expected[-len(found) :, theirs]) < 5e-3
