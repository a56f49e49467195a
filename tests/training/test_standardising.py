import numpy as np
import pytest

from caption_core.modeling.model import weights_of, with_weights
from caption_core.modeling.standardising import DEVIATION, MEAN, feature_statistics
from caption_core.training.first_weights import first_weights
from input_pipeline import UserError
from tests.support import PACKAGES, random_batch, tiny_config, tiny_model, write_dataset


@pytest.mark.parametrize("family", PACKAGES)
def test_a_model_reads_features_as_if_they_had_been_standardised_beforehand(family):
    model, batch = tiny_model(family, standardise_features=True), random_batch()
    weights = weights_of(model) | {DEVIATION: np.linspace(0.5, 3, 6, dtype=np.float32)}
    features = (batch.features - np.asarray(weights[MEAN])) / weights[DEVIATION]
    expected = with_weights(tiny_model(family), weights)(batch._replace(features=features))
    np.testing.assert_allclose(with_weights(model, weights)(batch), expected, atol=1e-5)


def test_weak_directions_stay_weak_at_any_scale():
    features = np.random.default_rng(0).normal(size=(50, 4)) * [4, 2, 1, 0] + 7
    expected = (features - features.mean(axis=0)) / np.sqrt(features.var(axis=0).mean())
    for scaled in (features, features * 1e-9, features * 8000):
        found = feature_statistics([scaled[:20], scaled[20:]])
        np.testing.assert_allclose((scaled - found[MEAN]) / found[DEVIATION], expected, atol=1e-5)
    assert (feature_statistics([np.ones((1, 4))])[DEVIATION] == 1).all()


def test_the_training_splits_statistics_outlast_weight_decay_and_travel(
    tiny_dataset, tmp_path, command
):
    tcic = PACKAGES["tcic"]
    changes = {"xe__weight_decay": 0.5, "xe__average": 0.2, "rl__steps": 0}
    config = tiny_config("tcic", tiny_dataset, model__standardise_features=True, **changes)
    tcic.train(config, tmp_path / "run")
    command("tcic", "export", "--workdir", tmp_path / "run", "--out", tmp_path / "export")
    weights = weights_of(tcic.load(tmp_path / "export").model)
    regions = np.concatenate([e.features for e in tiny_dataset.examples("train")]).astype(float)
    np.testing.assert_allclose(weights[MEAN], regions.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(weights[DEVIATION], np.sqrt(regions.var(axis=0).mean()), rtol=1e-5)

    other, config.init_from = write_dataset(tmp_path / "other", seed=1), str(tmp_path / "export")
    np.testing.assert_array_equal(first_weights(config, tcic.FAMILY, other)[MEAN], weights[MEAN])
    config.model.standardise_features = False
    with pytest.raises(UserError, match="standardise_features=true"):
        first_weights(config, tcic.FAMILY, other)


def test_weights_that_were_trained_on_plain_features_go_on_with_them(tiny_dataset, finished_run):
    source = str(finished_run("sfa"))
    config = tiny_config("sfa", tiny_dataset, model__standardise_features=True, init_from=source)
    weights = first_weights(config, PACKAGES["sfa"].FAMILY, tiny_dataset)
    assert (weights[MEAN] == 0).all()
    assert (weights[DEVIATION] == 1).all()
