import functools

import jax
import numpy as np
import pytest
from scipy import optimize, special

from caption_core.decoding import captions
from caption_core.writing.confidence import Calibration, Draft
from input_pipeline.text.vocabulary import END, PAD, START, UNKNOWN
from tests.support import MAX_WORDS, random_batch, tiny_model


@pytest.mark.parametrize("family", ["tcic", "sfa"])
def test_the_evidence_is_of_the_searchs_caption_and_the_ensembles_probabilities(family):
    models, batch = [tiny_model(family, seed) for seed in (0, 1)], random_batch()
    search = {"max_words": MAX_WORDS, "beam_size": 2}
    weighed = functools.partial(captions.weighed, search=captions.beam_search, **search)
    found, evidence = jax.device_get(jax.jit(weighed)(models, batch))
    tokens = np.asarray(found.tokens[:, 0])

    logits = np.array([model(batch._replace(captions=tokens[:, None]))[:, 0] for model in models])
    logits[..., [PAD, START, UNKNOWN]] = logits[:, :, 0, END] = -np.inf
    chances = special.softmax(logits, axis=-1).mean(axis=0)
    for image, row in enumerate(tokens):
        row = row[row != PAD]
        expected = chances[image, np.arange(len(row)), row]
        assert np.allclose(evidence[image, : len(row)], expected, atol=1e-4)
        total = np.log(expected).sum()
        assert total == pytest.approx(found.log_probabilities[image, 0], abs=1e-3)


def test_a_calibration_is_the_penalised_logistic_regression():
    random = np.random.default_rng(0)
    logits = random.uniform(-4, 4, 300)
    is_right = random.random(300) < special.expit(1.5 * logits - 1)
    drafts = [Draft("A Dog", False, ["dog"], special.expit(row)[None]) for row in logits]
    fitted = Calibration.fit(drafts, [{"dog"} if right else set() for right in is_right])

    def loss(weights):
        scores = logits * weights[0] + weights[1]
        pull = 2 * np.square(weights - Calibration().weights).sum()
        return (np.logaddexp(0, scores) - is_right * scores).sum() + pull

    assert fitted.weights == pytest.approx(optimize.minimize(loss, np.zeros(2)).x, abs=0.01)
    rows = [fitted.row(draft) for draft in drafts]
    is_marked = np.array([row["doubtful"] == ["Dog"] for row in rows])
    assert is_marked.mean() == pytest.approx(0.3, abs=0.01)
    assert is_right[is_marked].mean() < 0.1 < 0.5 < is_right[~is_marked].mean()


def test_facts_and_function_words_are_not_judged():
    words = [(word, slice(n, n + 1)) for n, word in enumerate(["xfacta", "the", "."])]
    evidence = np.array([0.1, 0.1, 0.1, 0.5, 0.5])
    draft = Draft.of("", False, [*words, ("Boots", slice(3, 5))], evidence)
    assert (draft.words, draft.chances.tolist()) == (["boots"], [0.25])
