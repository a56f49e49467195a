"""Whether a model has more to say than a few stock sentences."""

from collections.abc import Sequence
from typing import NamedTuple

from caption_core.cider.corpus import tokenized
from caption_core.cider.ngram_counts import count_ngrams
from caption_core.scoring.bleu import bleu
from caption_core.scoring.coco import points
from input_pipeline import Dataset
from input_pipeline.data.order import captioned_images
from input_pipeline.text.tokenizer import Tokenizer

SAMPLES = 5  # for each image


class Diversity(NamedTuple):
    words_used: int  # distinct words in all the captions
    novel_share: float  # of captions that are, word for word, no training caption
    self_bleu: float  # 1 where an image's samples are all alike

    def __str__(self) -> str:
        return (
            f"{self.words_used:,} words used; {self.novel_share:.1%} of captions not seen in "
            f"training; self-BLEU-4 of {points(self.self_bleu)} among {SAMPLES} samples an image"
        )


def diversity_of(
    captions: Sequence[str], samples: Sequence[Sequence[str]], training: Dataset
) -> Diversity:
    """
    Args:
      captions: The model's caption of each image.
      samples: Two or more captions of each image, drawn at random.
      training: The dataset that the model was trained on, whose tokens are counted.
    """
    tokenizer = training.schema.vocabulary.tokenizer
    written = tokenized(captions, tokenizer)
    novel = set(written)
    for index in captioned_images(training, "train"):
        novel.difference_update(tokenized(training.captions(index), tokenizer))
    return Diversity(
        len({word for caption in written for word in caption.split()}),
        sum(caption in novel for caption in written) / len(written),
        self_bleu(samples, tokenizer),
    )


def self_bleu(samples: Sequence[Sequence[str]], tokenizer: Tokenizer) -> float:
    """Corpus BLEU-4 of every sample, with its image's other samples as references."""
    of_images = [tokenized(texts, tokenizer) for texts in samples]
    others = [texts[:n] + texts[n + 1 :] for texts in of_images for n in range(len(texts))]
    return bleu(*count_ngrams([[text] for texts in of_images for text in texts], others))[3].score
