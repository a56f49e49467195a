"""Visual concepts: a multi-label classifier from pooled region features to caption words.

It follows SFA §4.1.2: an element-wise logistic loss with label smoothing.
"""

import collections
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Collection, Sequence

import numpy as np
from tqdm import tqdm

from input_pipeline.data.assets import Assets
from input_pipeline.data.batch import CONCEPTS_KEPT
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.json_files import Location
from input_pipeline.process import cpu_has_bfloat16
from input_pipeline.text.facts import SLOT
from input_pipeline.text.function_words import FUNCTION_WORDS
from input_pipeline.text.tokenizer import tokenize
from input_pipeline.text.vocabulary import SPECIAL_WORDS, Vocabulary

MAX_CONCEPTS = 1000
FOLDS = 5
_FILE = "concepts.npz"
_BATCH_SIZE = 256
_EPOCHS = 4
_MIN_STEPS = 300
_SMOOTHING = 0.002
_PENALTY = 0.05
_CHUNK = 4096  # images handled at once, to bound memory


def pool(features: np.ndarray) -> np.ndarray:
    """[N, F] to [F]."""
    return features.mean(axis=0, dtype=np.float32).astype(np.float16)


def content_words(vocabulary: Vocabulary, stopwords: Collection[str] | None = None) -> set[str]:
    """The known words, less punctuation and `stopwords`, which by default are function words."""
    excluded = {word.lower() for word in (FUNCTION_WORDS if stopwords is None else stopwords)}
    known = vocabulary.known_words[len(SPECIAL_WORDS) :]
    return {w for w in known if w.lower() not in excluded and tokenize(w) and not SLOT.search(w)}


def choose_concepts(words_of_images: Sequence[Collection[str]]) -> tuple[str, ...]:
    """The words that describe the most images."""
    counts = collections.Counter(word for words in words_of_images for word in words)
    return tuple(sorted(counts, key=lambda word: (-counts[word], word))[:MAX_CONCEPTS])


@dataclasses.dataclass(frozen=True, eq=False)
class ConceptClassifier:
    kernel: np.ndarray  # [F, concepts]
    bias: np.ndarray

    def predict(self, pooled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest concepts of each image, best first, and their probabilities."""
        concepts, scores = [], []
        for start in range(0, len(pooled), _CHUNK):
            # In float64, an image's ranking does not depend on the images beside it.
            logits = pooled[start : start + _CHUNK].astype(np.float64) @ self.kernel + self.bias
            best = np.argsort(-logits, axis=1, kind="stable")[:, :CONCEPTS_KEPT]
            concepts.append(best.astype(np.int32))
            scores.append(0.5 + 0.5 * np.tanh(np.take_along_axis(logits, best, axis=1) / 2))
        return np.concatenate(concepts), np.concatenate(scores).astype(np.float32)

    @property
    def source(self) -> dict[str, str]:
        digest = hashlib.sha256(self.kernel.tobytes() + self.bias.tobytes()).hexdigest()
        return {"name": "pooled-logistic", "weights": digest[:16]}

    def save(self, folder: Location) -> None:
        (folder / ASSETS_FOLDER).mkdir(exist_ok=True)
        np.savez(folder / ASSETS_FOLDER / _FILE, kernel=self.kernel, bias=self.bias)

    @classmethod
    def load(cls, assets: Assets) -> "ConceptClassifier":
        stored = assets.arrays(_FILE)
        return cls(stored["kernel"], stored["bias"])


def fit_out_of_fold(
    pooled: np.ndarray, words_of_images: Sequence[Collection[str]], names: Sequence[str]
) -> tuple[ConceptClassifier, list[ConceptClassifier]]:
    """Train on `pooled` [images, F] to tell which of `names` are among each image's words.

    Returns the classifier for new images, which is the mean of the folds', and for each training
    image the fold's that never saw its captions. A captioner trained on in-fold predictions would
    learn to trust them too much.
    """
    column_of = {name: column for column, name in enumerate(names)}
    present = np.zeros((len(pooled), len(names)), bool)
    for row, words in enumerate(words_of_images):
        present[row, [column_of[word] for word in words if word in column_of]] = True
    fold_of = np.random.default_rng(0).permutation(len(pooled)) % FOLDS
    folds = [
        _fit(pooled, present, np.flatnonzero(fold_of != fold))
        for fold in tqdm(range(FOLDS), "concepts", unit="fold", disable=None)
    ]
    mean = ConceptClassifier(
        np.mean([fold.kernel for fold in folds], axis=0),
        np.mean([fold.bias for fold in folds], axis=0),
    )
    return mean, [folds[fold] for fold in fold_of]


def _fit(pooled: np.ndarray, present: np.ndarray, rows: np.ndarray) -> ConceptClassifier:
    random = np.random.default_rng(0)
    sample = pooled[random.permutation(rows)[:_CHUNK]].astype(np.float32)
    centre = sample.mean(axis=0)
    # Inputs of unit length on average make one learning rate serve every extractor.
    scale = np.sqrt(np.square(sample - centre).sum(axis=1).mean()) or np.float32(1)
    prior = (present[rows].sum(axis=0) + 0.5) / (len(rows) + 1)
    weights = (
        np.zeros((pooled.shape[1], present.shape[1]), np.float32),
        np.log(prior / (1 - prior)).astype(np.float32),
    )
    steps = max(_MIN_STEPS, _EPOCHS * len(rows) // _BATCH_SIZE)
    start, update = _training(steps)
    state = start(weights)
    for _ in range(steps):
        chosen = random.choice(rows, _BATCH_SIZE)
        inputs = (pooled[chosen] - centre) / scale
        batch = inputs, inputs.T, present[chosen]
        weights, state = update(weights, state, batch, _PENALTY / len(rows))
    kernel, bias = (np.asarray(array) for array in weights)
    return ConceptClassifier(kernel / scale, bias - centre / scale @ kernel)


@functools.cache
def _training(steps: int) -> tuple[Callable, Callable]:
    """Adam's first state, and its step, which the folds share."""
    import jax
    import optax

    optimizer = optax.adam(optax.linear_schedule(0.1, 0, steps))

    def product(*operands: jax.Array) -> jax.Array:
        """In bfloat16 where that is quicker. Its rounding is far below a batch's own noise."""
        dtype = "bfloat16" if cpu_has_bfloat16() else "float32"
        return jax.lax.dot(*(x.astype(dtype) for x in operands), preferred_element_type="f4")

    def update(weights: tuple, state: tuple, batch: tuple, penalty: float) -> tuple:
        (kernel, bias), (inputs, columns, targets) = weights, batch
        smoothed = targets * (1 - _SMOOTHING) + _SMOOTHING / 2
        # The gradient of the logistic loss, and of the penalty on the kernel's squares.
        errors = (jax.nn.sigmoid(product(inputs, kernel) + bias) - smoothed) / len(inputs)
        gradients = product(columns, errors) + 2 * penalty * kernel, errors.sum(axis=0)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(weights, updates), state

    return optimizer.init, jax.jit(update, donate_argnums=(0, 1))
