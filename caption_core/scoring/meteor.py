"""METEOR 1.5 (Denkowski and Lavie, 2014). Its jar aligns the words; we pool its counts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from caption_core.scoring.java import JavaError, filter_lines
from caption_core.scoring.metric import Metric

# The jar's parameters for English, and its weights of exact, stem, synonym and paraphrase matches.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_MATCH_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
# The columns of its counts. Each pair is the candidate's and then the reference's.
_WORDS, _FUNCTION_WORDS, _MATCHES = slice(0, 2), slice(2, 4), slice(4, 20)
_CHUNKS, _MATCHED_WORDS = 20, slice(21, 23)


def meteor(captions: Sequence[str], references: Sequence[Sequence[str]]) -> Metric:
    """Of tokenized captions."""
    from pycocoevalcap.meteor import meteor as wrapper

    jar = Path(wrapper.__file__).with_name(wrapper.METEOR_JAR)
    requests = [
        " ||| ".join(text.replace("|||", " ") for text in ("SCORE", *texts, caption))
        for caption, texts in zip(captions, references, strict=True)
    ]
    program = ["-Xmx2G", "-jar", jar, "-", "-", "-stdio", "-l", "en", "-norm"]
    answers = filter_lines(program, requests)
    try:
        counts = np.loadtxt(answers, ndmin=2)
    except ValueError as error:
        raise JavaError(f"its answer is not a table of counts ({error})") from None
    # A caption that matches whole and in order adds no fragmentation.
    is_whole = (counts[:, _MATCHED_WORDS] == counts[:, _WORDS]).all(axis=1)
    counts[is_whole & (counts[:, _CHUNKS] == 1), _CHUNKS] = 0
    return Metric(counts, _score)


def _score(counts: np.ndarray) -> np.ndarray:
    """A harmonic mean of weighted precision and recall, less a penalty for fragmentation."""
    function_words = counts[..., _FUNCTION_WORDS]
    words = _DELTA * (counts[..., _WORDS] - function_words) + (1 - _DELTA) * function_words
    # By kind of match, then content or function word, then candidate or reference.
    matches = counts[..., _MATCHES].reshape(*counts.shape[:-1], 4, 2, 2)
    matched = np.einsum("...kws,k,w->...s", matches, _MATCH_WEIGHTS, [_DELTA, 1 - _DELTA])
    with np.errstate(divide="ignore", invalid="ignore"):  # nothing matches, which scores 0
        harmonic_mean = 1 / ((words / matched) @ [1 - _ALPHA, _ALPHA])
        fragmentation = counts[..., _CHUNKS] / counts[..., _MATCHED_WORDS].mean(axis=-1)
    return np.nan_to_num(harmonic_mean * (1 - _GAMMA * fragmentation**_BETA))
