"""A run's first weights: from the seed, the data, the encoder's text tower or another run."""

import jax
import numpy as np
from ml_collections import ConfigDict

from caption_core.family import Family
from caption_core.modeling.model import weights_of
from caption_core.modeling.standardising import DEVIATION, MEAN, feature_statistics
from caption_core.modeling.word_vectors import WordVectors
from caption_core.runs.checkpoints import Arrays
from caption_core.runs.folder import RunFolder
from caption_core.runs.stored_model import StoredModel
from caption_core.training.transfer import transfer_weights
from input_pipeline import Dataset, Schema, UserError
from input_pipeline.data.batch import Shape, collate
from input_pipeline.errors import log
from input_pipeline.photos.extractor import Extractor, is_extracted
from input_pipeline.text.vocabulary import END, SPECIAL_WORDS, UNKNOWN

_CALIBRATION_IMAGES = 256
# Or one for each training image, if that is more. A few words cost as much to embed as a photo.
_WORDS_TO_EMBED = 1000


def first_weights(
    config: ConfigDict, family: Family, dataset: Dataset, encoder: str | None = None
) -> Arrays:
    """New weights from the seed, with those of `init_from` in their place where they fit.

    `encoder` is a copy of the one that made the features.
    """
    schema = dataset.schema
    model = family.new_model(config, schema)
    images = dataset.indices("train")
    images = images[:: -(-len(images) // _CALIBRATION_IMAGES)]
    shape = Shape(dataset.counts("region").max(), dataset.counts("relation").max())
    inputs = family.inputs(config, schema)
    batch = collate(list(dataset.read(images)), range(len(images)), shape, schema, inputs)
    model.calibrate(batch)
    if config.init_from:
        source = StoredModel.read(RunFolder(config.init_from), family)
        best = source.best
        log.info(f"init_from: {source}, {best.stage} step {best.step:,}")
        fresh = jax.device_get(weights_of(model))
        return transfer_weights(fresh, schema, best.weights, source.schema, model.named_axes)

    statistics, photos = {}, batch.features[:, 0].astype(np.float32)
    if MEAN in weights_of(model):
        training = dataset.read(dataset.indices("train"))
        statistics = feature_statistics(example.features for example in training)
        photos = (photos - statistics[MEAN]) / statistics[DEVIATION]
    if config.word_vectors and schema.vocabulary.word_count > 1:
        counts, most = _token_counts(dataset), max(_WORDS_TO_EMBED, len(dataset.indices("train")))
        if (vectors := _embed_words(schema, _commonest_words(counts, most), encoder)) is None:
            log.info(
                "word_vectors has no effect, and the words start from random vectors: these "
                "features are not from a SigLIP with a text tower."
            )
        else:
            model.start_from_words(WordVectors(vectors, counts, photos))
    return jax.device_get(weights_of(model)) | statistics


def _commonest_words(counts: np.ndarray, most: int) -> np.ndarray:
    first = len(SPECIAL_WORDS)
    return first + np.argsort(-counts[first:], kind="stable")[:most]


def _embed_words(schema: Schema, tokens: np.ndarray, copy: str | None) -> np.ndarray | None:
    """[V, F], and zero for other tokens, if the encoder that made the features has a text tower."""
    from input_pipeline.encoders.loading import is_siglip, load_encoder

    source, vocabulary = schema.sources["features"], schema.vocabulary
    if not is_extracted(source):
        return None
    try:
        folder = Extractor.of(source, "features", "The dataset").encoder.folder("encoder", copy)
    except UserError as error:
        raise UserError(
            f"word_vectors=true needs the encoder that made the features. {error}\n"
            "To start the words from random vectors, which scores less, set word_vectors=false."
        ) from None
    if not (is_siglip(folder) and (tower := load_encoder(folder).text)):
        return None
    words = [vocabulary.tokenizer.join([vocabulary.known_words[token]]) for token in tokens]
    embedded = tower.embed_words(words)
    vectors = np.zeros((vocabulary.size, embedded.shape[1]), embedded.dtype)
    vectors[tokens] = embedded
    return vectors


def _token_counts(dataset: Dataset) -> np.ndarray:
    captions = [words for index in dataset.indices("train") for words in dataset.tokens(index)]
    tokens, size = np.concatenate(captions), dataset.schema.vocabulary.size
    counts = np.bincount(np.where(tokens < size, tokens, UNKNOWN), minlength=size)
    counts[END] = len(captions)
    return counts
