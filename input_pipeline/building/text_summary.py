"""What `prepare` and `inspect` say about a dataset's captions."""

import numpy as np

from input_pipeline.data.dataset import Dataset
from input_pipeline.data.lengths import caption_lengths
from input_pipeline.text.function_words import FUNCTION_WORDS
from input_pipeline.text.languages import uses_function_words

_IMAGES_SAMPLED = 1000


def text_facts(dataset: Dataset) -> dict[str, str]:
    """The summary's lines, by their titles."""
    vocabulary = dataset.schema.vocabulary
    tokenizer, rare = vocabulary.tokenizer, len(vocabulary.words) - vocabulary.size
    facts = {
        "tokens": tokenizer.kind + ", with sentence ends" * tokenizer.sentence_ends,
        "vocabulary": f"{vocabulary.word_count:,} {tokenizer.unit}; {rare:,} more count as unknown",
    }
    if len(lengths := caption_lengths(dataset, "train")):
        spread = f"{lengths.min()} to {lengths.max()} {tokenizer.unit}"
        facts["lengths"] = f"{spread} in training (median {np.median(lengths):.0f})"
    return facts


def text_notices(dataset: Dataset) -> list[str]:
    """The flags that these captions seem to need."""
    images = range(0, len(dataset), 1 + len(dataset) // _IMAGES_SAMPLED)
    captions = [caption for index in images for caption in dataset.captions(index)]
    tokenizer = dataset.schema.vocabulary.tokenizer
    concepts = dataset.schema.names.get("concepts")
    tokens = (token for caption in captions for token in tokenizer.split(caption))
    if concepts and not uses_function_words(tokens, FUNCTION_WORDS):
        return [
            "Only English and Chinese function words are kept out of SFA's concepts, and these "
            f"captions have few. The first concepts are: {', '.join(concepts[:8])}. List any "
            "that name nothing in a file for --stopwords."
        ]
    return []
