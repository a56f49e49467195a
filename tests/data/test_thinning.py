"""`regions_per_image`: each step shows some of an image's regions, and their own relations."""

import numpy as np
import pytest

from input_pipeline.data.order import BatchPlan

INPUTS = ("features", "boxes", "labels", "relations")


@pytest.mark.parametrize("most", [2, 3])
def test_the_regions_drawn_keep_their_relations_and_are_the_same_on_any_host(tiny_dataset, most):
    plan = BatchPlan(tiny_dataset, "train", 8, "xe", 0, 5, 12, INPUTS, 1, most)
    batch = plan.batch(3)
    assert batch.features.shape[1] == most < tiny_dataset.counts("region").max()
    for row, image in enumerate(plan.images(3)[0]):
        whole = tiny_dataset[image]
        kept = [(whole.features == own).all(axis=1).argmax() for own in batch.features[row]]
        assert kept[0] == 0 and len(set(kept)) == most
        np.testing.assert_array_equal(batch.boxes[row], whole.boxes[kept])
        np.testing.assert_array_equal(batch.labels[row], whole.labels[kept])
        shown = [
            [kept[a], p, kept[b]] for a, p, b in batch.relations[row, batch.relation_mask[row]]
        ]
        assert shown == [r for r in whole.relations.tolist() if {r[0], r[2]} <= set(kept)]
        related = {0, *whole.relations[:, ::2].ravel().tolist()}
        assert related <= set(kept) or set(kept) <= related
    np.testing.assert_array_equal(plan.batch(3, range(4, 8)).features, batch.features[4:])


def test_an_image_shows_other_regions_at_each_step(tiny_dataset):
    images = len(tiny_dataset.indices("train"))
    plan = BatchPlan(tiny_dataset, "train", images, "xe", 0, 5, 12, INPUTS, 1, 2)
    first, second = (plan.batch(n).features[plan.images(n)[0].argsort()] for n in range(2))
    assert (first[:, 0] == second[:, 0]).all() and (first != second).any()
