"""Intervals and the paired test, against SciPy and by simulation."""

import numpy as np
import pytest
from scipy import stats

from caption_core.cider.corpus import tokenized
from caption_core.scoring.caption_files import read_results
from caption_core.scoring.coco import coco_metrics
from caption_core.scoring.estimates import Estimator
from caption_core.scoring.metric import Metric, mean_of
from input_pipeline.text.tokenizer import WORDS
from tests.scoring.corpus import corpus, read_references


def estimator(per_image, untrained=()):
    """Each row is [seeds, images], and is labelled by its number."""
    return Estimator({n: list(map(mean_of, row)) for n, row in enumerate(per_image)}, untrained)


def gap_between(first, second):
    return Estimator({"first": [first], "second": [second]}).difference("first", "second")


def assert_agrees(found, test):
    assert found.p_value == pytest.approx(test.pvalue, abs=1e-9)
    high = test.confidence_interval().high
    assert found.value + found.margin == pytest.approx(high, abs=1e-9)


@pytest.mark.parametrize("seeds", [(3, 3), (2, 5), (1, 4)])
def test_seeds_alone_give_the_two_sample_t_test(seeds):
    random = np.random.default_rng(0)
    first, second = (random.normal(size=count) for count in seeds)
    rows = [scores[:, None].repeat(10, axis=1) for scores in (first, second)]
    assert_agrees(estimator(rows).difference(1, 0), stats.ttest_ind(second, first))


def test_a_yardstick_has_no_seeds_to_doubt():
    scores = np.random.default_rng(0).normal(size=4)
    rows = [np.zeros((1, 10)), scores[:, None].repeat(10, axis=1)]
    found = estimator(rows, untrained=[0])
    assert_agrees(found.difference(1, 0), stats.ttest_1samp(scores, 0))
    assert found.score(0).margin == 0


@pytest.mark.parametrize("images", [2, 20, 400])
def test_images_alone_give_the_paired_t_test(images):
    random = np.random.default_rng(0)
    rows = random.normal(size=(2, 1, images)) + 5 * random.normal(size=images)
    assert_agrees(estimator(rows).difference(1, 0), stats.ttest_rel(*rows[::-1, 0]))
    assert estimator(rows[[0, 0]]).difference(1, 0) == (0, 0, 1)


def test_one_image_shows_no_difference():
    assert gap_between(mean_of([9.0]), mean_of([1.0])) == (8, np.inf, 1)


@pytest.mark.extras
@pytest.mark.parametrize("seeds", [(2, 2), (3, 3), (1, 3), (2,) * 5])
@pytest.mark.parametrize("spread", [0, 0.03, 0.15])
def test_luck_with_seeds_is_seldom_taken_for_a_gain(seeds, spread):
    random, found = np.random.default_rng(0), []
    for _ in range(600):
        of_images = random.gamma(1.5, 0.4, 200)
        rows = [
            of_images + random.normal(0, 0.4, (n, 200)) + random.normal(0, spread, (n, 1))
            for n in seeds
        ]
        found.append(estimator(rows).difference(1, 0).p_value <= 0.05)
    print(f"seeds {seeds}, spread {spread}: {np.mean(found):.1%} false positives")
    assert np.mean(found) < 0.09


def our_tokens(captions):
    return tokenized(captions, WORDS)


def measured(images, errors):
    references, systems = corpus(images, errors=errors)
    return coco_metrics(list(map(our_tokens, systems)), list(map(our_tokens, references)))


@pytest.mark.parametrize("key", ["Bleu_4", "CIDEr"])
def test_intervals_and_p_values_are_near_those_of_resampling(key):
    first, second = (system[key] for system in measured(60, errors=(0.4, 0.5)))
    pooled, rows = np.concatenate([first.statistics, second.statistics]), np.arange(60)

    def gap(ours, theirs, axis):
        return np.subtract(*(first.formula(pooled[r].sum(axis=-2)) for r in (ours, theirs)))

    found = gap_between(first, second)
    expected = stats.bootstrap((rows, rows + 60), gap, paired=True, method="percentile", rng=1)
    low, high = expected.confidence_interval
    assert found.interval == pytest.approx((low, high), abs=0.05 * (high - low))
    test = stats.permutation_test((rows, rows + 60), gap, permutation_type="samples", rng=1)
    assert 0.005 < test.pvalue < 0.9
    assert found.p_value == pytest.approx(test.pvalue, abs=0.02)


def simulate(first, second, images, trials):
    """Draws test sets from a population. Returns how often p <= 0.05, and how often the interval
    of the difference holds the population's, by metric."""
    random, rejected, covered = np.random.default_rng(0), [], []
    truths = [first[key].score - second[key].score for key in first]
    for _ in range(trials):
        rows = random.integers(len(first["CIDEr"].statistics), size=images)
        gaps = [
            gap_between(*(Metric(m[key].statistics[rows], m[key].formula) for m in (first, second)))
            for key in first
        ]
        values, margins, p_values = np.transpose(gaps)
        rejected.append(p_values <= 0.05)
        covered.append(np.abs(values - truths) <= margins)
    return np.mean(rejected, axis=0), np.mean(covered, axis=0)


def equally_good(first, second):
    """Two populations with the same scores: each image, and its copy with the captions swapped."""

    def joined(a, b):
        return {k: Metric(np.vstack([a[k].statistics, b[k].statistics]), a[k].formula) for k in a}

    return joined(first, second), joined(second, first)


def test_false_positives_are_as_rare_as_promised_and_a_true_gain_is_found():
    first, second = measured(400, errors=(0.3, 0.5))
    false_positives, coverage = simulate(*equally_good(first, second), images=100, trials=600)
    assert false_positives == pytest.approx(0.05, abs=0.027)  # three standard errors
    assert coverage == pytest.approx(0.95, abs=0.03)
    power, coverage = simulate(first, second, images=200, trials=50)
    assert min(power) > 0.8
    assert min(coverage) > 0.8


@pytest.mark.extras
def test_false_positives_on_real_captions(real_data):
    images = read_references(real_data / "coco/captions_karpathy_test.json")[:2000]
    references = [our_tokens(image.captions) for image in images]
    systems = []
    for name in ("puret", "updown"):
        found = read_results(real_data / f"coco/systems/{name}.json", images).captions
        systems += coco_metrics([our_tokens([found[i.id] for i in images])], references)
    false_positives, coverage = simulate(*equally_good(*systems), images=500, trials=2000)
    print(list(systems[0]), "false positives", false_positives, "coverage", coverage)
    assert false_positives == pytest.approx(0.05, abs=0.015)
    assert coverage == pytest.approx(0.95, abs=0.015)
