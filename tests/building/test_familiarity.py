"""Familiarity, on synthetic features that lie near a plane, against NumPy's SVD."""

import numpy as np
import pytest

from input_pipeline import Example
from input_pipeline.building.build import build_dataset
from input_pipeline.data.assets import Assets
from input_pipeline.familiarity import Familiarity
from input_pipeline.photos.extractor import NAME
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ImageFeatures

WIDTH = 96


def domain(seed, count):
    """Each has its own plane of 32 directions."""
    plane = np.random.default_rng(seed).normal(size=(32, WIDTH))
    random = np.random.default_rng([seed, count])
    return np.float32(random.normal(size=(count, 32)) @ plane + random.normal(size=(count, WIDTH)))


def test_the_distance_is_the_residual_from_the_principal_directions():
    training, new = domain(0, 400), domain(1, 20)
    top = np.linalg.svd(training - training.mean(axis=0), full_matrices=False).Vh[:32]
    centred = new - training.mean(axis=0)
    expected = np.linalg.norm(centred - centred @ top.T @ top, axis=1)
    found = Familiarity.fit(training, domain(0, 250)).distances(new)
    np.testing.assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("validation", [0, 10, 250])
def test_other_photos_are_flagged_and_few_of_ones_own(validation, tmp_path):
    (tmp_path / "assets").mkdir()
    Familiarity.fit(domain(0, 300), domain(0, validation)).save(tmp_path)
    model = Familiarity.load(Assets.of(tmp_path))
    own, other = (
        np.mean([not model.judge(photo[None]).familiar for photo in domain(seed, 500)])
        for seed in (0, 1)
    )
    assert own <= 0.06
    assert other == 1


def test_a_stored_summary_judges_what_it_was_fitted_to(tmp_path):
    own, other = domain(0, 9).mean(axis=0), domain(1, 1)[0]
    whole_is_own, mean_is_own = np.stack([own, 2 * other - own]), np.stack([other, 2 * own - other])

    def verdicts():
        model = Familiarity.load(Assets.of(tmp_path))
        return [model.judge(photo).familiar for photo in (whole_is_own, mean_is_own)]

    (tmp_path / "assets").mkdir()
    (fitted := Familiarity.fit(domain(0, 300), domain(0, 250), of_whole=True)).save(tmp_path)
    assert verdicts() == [True, False]
    as_released = {"mean": fitted.mean, "plane": fitted.plane, "cut": np.float32([fitted.cut])}
    np.savez(tmp_path / "assets/familiarity.npz", **as_released)
    assert verdicts() == [False, True]


@pytest.mark.parametrize(
    ("source", "regions"),
    [({"name": NAME, "grid": 2}, 1), ({"name": NAME, "tokens": 2}, 4), (None, 4)],
    ids=["ours", "tokens", "foreign"],
)
def test_a_dataset_sums_up_whole_photos_where_it_has_them(tmp_path, source, regions):
    features = np.float16(domain(0, 240)).reshape(60, 4, WIDTH)
    images = [CaptionedImage(n, f"{n}.jpg", "train", (f"a dog {n}",)) for n in range(60)]
    entries = [ImageFeatures(i, Example(f), None) for i, f in zip(images, features, strict=True)]
    stream = FeatureStream(entries=iter(entries), sources={"features": source}, names={}, where="")
    dataset = build_dataset(tmp_path / "data", images, stream)
    training = [dataset.ids[n] for n in dataset.indices("train")]
    found = Familiarity.load(Assets.of(dataset.path))
    expected = features[training, :regions].mean(axis=(0, 1), dtype=np.float32)
    np.testing.assert_allclose(found.mean, expected, atol=0.01)
    assert found.of_whole == (regions == 1)


def test_a_summary_does_not_give_an_odd_training_photo_away():
    training = domain(0, 200)
    training[0] = 100 * domain(1, 1)
    odd = training[0] / np.linalg.norm(training[0])
    assert np.abs(odd @ Familiarity.fit(training, training[:0]).plane).max() < 0.7
    assert Familiarity.fit(training[:9], training[9:]) is None
