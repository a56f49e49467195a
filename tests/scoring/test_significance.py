"""Against SciPy, and by simulation."""

import numpy as np
import pytest
from scipy import stats

from caption_core.cider.corpus import tokenized
from caption_core.scoring.caption_files import read_results
from caption_core.scoring.coco import coco_metrics
from caption_core.scoring.metric import Metric, mean_of
from caption_core.scoring.significance import bootstrap, interval, paired_p_values
from input_pipeline.text.tokenizer import WORDS
from tests.scoring.corpus import corpus, read_references


def our_tokens(captions):
    return tokenized(captions, WORDS)


def measured(images, errors):
    references, systems = corpus(images, errors=errors)
    return coco_metrics(list(map(our_tokens, systems)), list(map(our_tokens, references)))


@pytest.mark.parametrize("key", ["Bleu_4", "CIDEr"])
def test_intervals_and_p_values_are_scipys(key):
    first, second = (system[key] for system in measured(60, errors=(0.4, 0.5)))
    pooled, rows = np.concatenate([first.statistics, second.statistics]), np.arange(60)

    def gap(ours, theirs, axis):
        return np.subtract(*(first.formula(pooled[r].sum(axis=-2)) for r in (ours, theirs)))

    ours, theirs = bootstrap([first, second])
    expected = stats.bootstrap((rows, rows + 60), gap, paired=True, method="percentile", rng=1)
    low, high = expected.confidence_interval
    assert interval(ours - theirs) == pytest.approx((low, high), abs=0.03 * (high - low))
    test = stats.permutation_test((rows, rows + 60), gap, permutation_type="samples", rng=1)
    assert 0.005 < test.pvalue < 0.9
    assert paired_p_values([(first, second)]) == pytest.approx([test.pvalue], abs=0.02)


def test_a_system_does_not_differ_from_itself_and_p_is_never_0():
    scores = np.random.default_rng(0).random(50)
    pairs = [(mean_of(scores), mean_of(scores)), (mean_of(scores), mean_of(scores + 1))]
    assert paired_p_values(pairs, resamples=999) == [1, 0.001]


def simulate(first, second, images, trials):
    """Draws test sets from a population. Returns how often p <= 0.05, and how often the interval
    of the difference holds the population's, by metric."""
    random, rejected, covered = np.random.default_rng(0), [], []
    truths = [first[key].score - second[key].score for key in first]
    for trial in range(trials):
        rows = random.integers(len(first["CIDEr"].statistics), size=images)
        pairs = [(first[key].reordered(rows), second[key].reordered(rows)) for key in first]
        rejected.append(np.less_equal(paired_p_values(pairs, 399, trial), 0.05))
        draws = bootstrap([metric for pair in pairs for metric in pair], 399, trial)
        low, high = np.transpose([interval(gaps) for gaps in draws[::2] - draws[1::2]])
        covered.append((low <= truths) & (truths <= high))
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
    assert coverage == pytest.approx(0.945, abs=0.03)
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
    assert coverage == pytest.approx(0.945, abs=0.015)
