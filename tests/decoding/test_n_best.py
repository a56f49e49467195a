import jax
import numpy as np
import pytest

from caption_core.decoding import beam
from tests.decoding.test_search import all_captions, chain, random_table, unpadded


@pytest.mark.parametrize("penalty", [0.0, 0.7])
def test_a_wide_beam_gives_the_n_best_of_all_captions(penalty):
    search = jax.jit(lambda table: beam.search(chain(table), 110, penalty, count=5))
    for table in map(random_table, range(20)):
        logs = {caption: np.log(p) for caption, p in all_captions(table).items()}
        best = sorted(logs, key=lambda caption: -logs[caption] / len(caption) ** penalty)[:5]
        found = jax.device_get(search(table))
        assert list(map(unpadded, found.tokens[0, :5])) == best
        assert found.log_probabilities[0, :5] == pytest.approx([logs[c] for c in best], abs=1e-5)
