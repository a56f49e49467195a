"""The yardsticks, against plain loops and pycocoevalcap. The data is synthetic."""

import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from scipy.spatial.distance import cdist

from caption_core.scoring import yardsticks
from caption_core.scoring.references import References, dataset_references
from input_pipeline.readers.records import CaptionedImage
from input_pipeline.text.tokenizer import tokenize
from tests.scoring.corpus import corpus
from tests.support import write_dataset


def official(scorer, captions, references):
    """pycocoevalcap's score of the whole, and of each image."""
    return scorer.compute_score(
        {n: [" ".join(tokenize(text)) for text in texts] for n, texts in enumerate(references)},
        {n: [" ".join(tokenize(text))] for n, text in enumerate(captions)},
    )


def as_references(texts):
    return References([CaptionedImage(n, "", "val", tuple(t)) for n, t in enumerate(texts)], "val")


def neighbours(dataset, split, training):
    def means(of, split):
        return [example.features.astype(float).mean(axis=0) for example in of.examples(split)]

    distances = cdist(means(dataset, split), means(training, "train"), "cosine")
    if split == "train" and dataset is training:
        np.fill_diagonal(distances, np.inf)
    return training.indices("train")[distances.argmin(axis=1)]


@pytest.mark.parametrize("split", ["val", "train"])
def test_the_nearest_image_is_found_across_blocks(tiny_dataset, tmp_path, monkeypatch, split):
    monkeypatch.setattr(yardsticks, "_IMAGES_AT_ONCE", 5)
    for training in (tiny_dataset, write_dataset(tmp_path / "other", seed=1)):
        images = tiny_dataset.indices(split)
        found = yardsticks.nearest_training_images(tiny_dataset, images, training)
        np.testing.assert_array_equal(found, neighbours(tiny_dataset, split, training))


def test_each_caption_of_the_nearest_image_counts_equally(tiny_dataset):
    references = dataset_references(tiny_dataset, "val")
    found = yardsticks.measure_yardsticks({}, references, tiny_dataset, tiny_dataset).nearest
    expected = []
    for image, neighbour in enumerate(neighbours(tiny_dataset, "val", tiny_dataset)):
        everywhere = [[caption] * 11 for caption in tiny_dataset.captions(neighbour)]
        scores = [official(Cider(), captions, references.captions)[1] for captions in everywhere]
        expected.append(np.mean(scores, axis=0)[image])
    assert found["CIDEr"].per_image == pytest.approx(expected)


def test_an_annotator_and_a_model_meet_the_same_references():
    texts, (system, _) = corpus(90)
    texts[0] = texts[0][:1]  # which has no other reference, and is left out
    chosen = [n for n, captions in enumerate(texts) if len(captions) in (1, 3)]
    texts, system = [texts[n] for n in chosen], [system[n] for n in chosen]
    found = yardsticks.hold_one_out({"model": [system]}, as_references(texts), False)
    (model,), (annotator,) = found.rows.values()

    others = [[t[:turn] + t[turn + 1 :] for t in texts[1:]] for turn in range(3)]
    annotators = list(zip(*texts[1:], strict=True))
    for metrics, turns in [(annotator, annotators), (model, [system[1:]] * 3)]:
        ciders = [official(Cider(), *pair)[0] for pair in zip(turns, others, strict=True)]
        assert metrics["CIDEr"].score == pytest.approx(np.mean(ciders))
        bleu = official(Bleu(4), np.ravel(turns), [t for turn in others for t in turn])[0]
        assert metrics["Bleu_4"].score == pytest.approx(bleu[3])


def test_one_caption_an_image_gives_no_annotator():
    assert yardsticks.hold_one_out({}, as_references([["a dog"], ["a cat"]]), False) is None
