import pytest
from pycocoevalcap.bleu.bleu import Bleu

from caption_core.scoring.diversity import diversity_of, self_bleu
from input_pipeline.text.tokenizer import WORDS, Tokenizer
from tests.scoring.corpus import corpus
from tests.scoring.test_yardsticks import official


def test_words_and_new_captions_are_counted_as_tokens(tiny_dataset):
    # "meets rare26" ends only a validation caption.
    captions = ["a DOG sits", "A cow meets rare26", "a dog sits down", "a dog sits down."]
    found = diversity_of(captions, [["a", "b"]] * 4, tiny_dataset)
    assert (found.words_used, found.novel_share) == (7, 0.75)


def test_self_bleu_is_pycocoevalcaps_with_the_other_samples_as_references():
    samples, _ = corpus(20)
    captions = [text for texts in samples for text in texts]
    others = [
        [text for m, text in enumerate(texts) if m != n]
        for texts in samples
        for n in range(len(texts))
    ]
    assert self_bleu(samples, WORDS) == pytest.approx(official(Bleu(4), captions, others)[0][3])
    assert self_bleu([["一只狗在跑"] * 2, ["两只猫在睡"] * 2], Tokenizer("characters")) > 0.999
    assert self_bleu([["", "."]], WORDS) < 1e-6
