"""BLEU-4 on the device, against pycocoevalcap's score of each image."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu_scorer import BleuScorer

from caption_core.cider.bleu import bleu_4
from input_pipeline.text.vocabulary import END
from tests.cider.test_reward import padded

score = jax.jit(bleu_4, static_argnums=2)
caption = st.lists(st.sampled_from([4, 5, 6]), min_size=1, max_size=9)


@pytest.mark.parametrize("end_token", [False, True])
@given(caption, st.lists(caption, min_size=1, max_size=3))
def test_it_equals_pycocoevalcap(end_token, candidate, references):
    def text(words):
        return " ".join(map(str, words + [END] * end_token))

    scorer = BleuScorer(text(candidate), list(map(text, references)))
    expected = scorer.compute_score(option="closest")[1][3][0]
    found = score(padded([[[*candidate, END]]], 1, 10), padded([references], 3, 9), end_token)
    np.testing.assert_allclose(found[0, 0], expected, rtol=1e-4)
