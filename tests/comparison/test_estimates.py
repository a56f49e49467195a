"""Intervals over images and seeds, on synthetic scores."""

import numpy as np
import pytest
from scipy import stats

from caption_core.comparison.estimates import Estimator, Observed
from caption_core.scoring.metric import mean_of
from caption_core.scoring.significance import bootstrap


def estimator(per_image, resamples, seed=0, untrained=()):
    """Each row is [seeds, images], and is labelled by its number."""
    return Estimator(
        {
            n: Observed(
                row.mean(axis=1),
                bootstrap(list(map(mean_of, row)), resamples, seed),
                has_seeds=n not in untrained,
            )
            for n, row in enumerate(per_image)
        }
    )


def assert_agrees(found, test, p_within=1e-9, end_within=1e-9):
    assert found.p_value == pytest.approx(test.pvalue, abs=p_within)
    high = test.confidence_interval().high
    assert found.value + found.margin == pytest.approx(high, abs=end_within)


@pytest.mark.parametrize("seeds", [(3, 3), (2, 5), (1, 4)])
def test_seeds_alone_give_the_two_sample_t_test(seeds):
    random = np.random.default_rng(0)
    first, second = (random.normal(size=count) for count in seeds)
    rows = [scores[:, None].repeat(10, axis=1) for scores in (first, second)]
    assert_agrees(estimator(rows, 50).difference(1, 0), stats.ttest_ind(second, first))


def test_a_yardstick_has_no_seeds_to_doubt():
    scores = np.random.default_rng(0).normal(size=4)
    rows = [np.zeros((1, 10)), scores[:, None].repeat(10, axis=1)]
    found = estimator(rows, 50, untrained=[0])
    assert_agrees(found.difference(1, 0), stats.ttest_1samp(scores, 0))
    assert found.score(0).margin == 0


def test_images_alone_give_the_paired_t_test():
    random = np.random.default_rng(0)
    rows = random.normal(size=(2, 1, 400)) + 5 * random.normal(size=400)
    test = stats.ttest_rel(*rows[::-1, 0])
    assert_agrees(estimator(rows, 5000).difference(1, 0), test, 0.02, 0.005)
    assert estimator(rows[[0, 0]], 50).difference(1, 0) == (0, 0, 1)


@pytest.mark.extras
@pytest.mark.parametrize("seeds", [(2, 2), (3, 3), (1, 3), (2,) * 5])
@pytest.mark.parametrize("spread", [0, 0.03, 0.15])
def test_luck_with_seeds_is_seldom_taken_for_a_gain(seeds, spread):
    random, found = np.random.default_rng(0), []
    for trial in range(600):
        of_images = random.gamma(1.5, 0.4, 200)
        rows = [
            of_images + random.normal(0, 0.4, (n, 200)) + random.normal(0, spread, (n, 1))
            for n in seeds
        ]
        found.append(estimator(rows, 200, trial).difference(1, 0).p_value <= 0.05)
    print(f"seeds {seeds}, spread {spread}: {np.mean(found):.1%} false positives")
    assert np.mean(found) < 0.09
