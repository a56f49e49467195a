import dataclasses

import h5py
import numpy as np
import pytest

from input_pipeline import Example, UserError
from input_pipeline.readers.feature_file import write_feature_file
from input_pipeline.readers.validation import checked
from tests.readers import files


def scale(shop, factor):
    for photo in shop.photos:
        photo.features = photo.features * np.float32(factor)


@pytest.mark.parametrize("factor", [1e-9, 8000, 1e9])
def test_the_scale_of_features_does_not_matter(shop, factor):
    ordinary = shop.prepare()
    assert ordinary.schema.feature_scale.factor == 1 and "multiplied" not in shop.summary
    scale(shop, factor)
    dataset = shop.prepare()
    schema, left = dataset.schema, factor * dataset.schema.feature_scale.factor
    assert 0.3 < left < 3 and "multiplied" in shop.summary
    for index in range(len(dataset)):
        expected = ordinary[index].features.astype(float) * left
        np.testing.assert_allclose(dataset[index].features, expected, rtol=2e-3, atol=1e-6)

    first = min(shop.photos, key=lambda photo: photo.id)
    for example in (Example(first.features), dataclasses.replace(dataset[0], relations=None)):
        new = checked(example, None, schema.names, "new", schema.feature_scale)
        np.testing.assert_array_equal(new.features, dataset[0].features)
    with pytest.raises(UserError, match="new: features are out of scale"):
        checked(Example(first.features), None, {}, "new", ordinary.schema.feature_scale)
    with pytest.raises(UserError, match="another scale"):
        ordinary.schema.check_same_source(schema, ["features"], "new")

    shop.refuses("out of scale", like=ordinary.path)
    scale(shop, 3)
    again = shop.prepare(like=dataset.path)
    np.testing.assert_allclose(again[0].features, 3 * dataset[0].features, rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize("factor", [1e-9, 8000])
def test_features_are_scaled_once_whether_stored_or_new(shop, factor):
    scale(shop, factor)
    dataset, first = shop.prepare(), min(shop.photos, key=lambda photo: photo.id)
    ours = dataset.schema.feature_scale
    assert ours.left_for(first.features).factor == ours.factor != 1
    assert ours.left_for(dataset[0].features).factor == 1


@pytest.mark.parametrize(("factor", "cause"), [(2**12, "scale"), (1e-9, "scale"), (0, "all zero")])
def test_one_image_out_of_scale_is_named(shop, factor, cause):
    shop.photos[3].features = shop.photos[3].features * np.float32(factor)
    shop.refuses(f"image {shop.photos[3].id}", cause, "--skip-bad-rows")
    assert len(shop.prepare(skip_bad_rows=True)) == 5


def test_a_flipped_bit_in_our_feature_file_is_named(shop):
    fields = ("features", "boxes", "size")
    rows = [(p.stem, {field: np.array(getattr(p, field)) for field in fields}) for p in shop.photos]
    path = shop / "features.h5"
    write_feature_file(path, rows, {"name": "my detector"}, {})
    files.assert_holds(shop.prepare(features=path), shop.photos)
    whole, key = path.read_bytes(), shop.photos[2].stem
    with h5py.File(path) as file:
        places = {f"{key}_{field}": file[f"{key}_{field}"].id.get_offset() for field in fields}
    for name, place in {**places, "features.h5": whole.index(b"my detector")}.items():
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        shop.refuses(name, "is damaged", features=path)
