import shutil

import numpy as np
import pytest

from tests.readers import files
from tests.readers.test_graphs_and_scenes import (
    TRIPLETS,
    give_scenes,
    named_relations,
    write_graph_lines,
)


@pytest.fixture(scope="module")
def original(new_shop):
    shop = new_shop()
    shop.photos = files.make_photos(splits=[*files.SPLITS, "train"])
    dataset = shop.prepare(stopwords=None)
    assert "concepts" in dataset.schema.sources
    return dataset


def test_new_data_gets_the_words_and_concepts_of_a_run(shop, original):
    shutil.copytree(original.path / "assets", shop / "run/assets")
    for photo in shop.photos:
        photo.captions = ["A zebra runs"] * 5
    dataset = shop.prepare(like=shop / "run", features=files.write_hdf5(shop / "f", shop.photos))
    original.schema.check_same_source(dataset.schema, original.schema.sources, "the new data")
    before, after = original.schema.vocabulary, dataset.schema.vocabulary
    assert (after.words, after.size) == ((*before.words, "zebra"), before.size)
    batch = next(dataset.batches(batch_size=1, loader="numpy"))
    assert before.decode(batch.captions[0, 0]) == "a <unknown> runs"
    validation_image = 2
    np.testing.assert_equal(dataset[2].concept_scores, original[validation_image].concept_scores)
    # It is an original in its turn.
    assert shop.prepare(like=dataset.path).schema == dataset.schema


def test_test_server_images_need_no_captions(shop, original):
    info = files.write_coco(shop / "image_info_test2014.json", shop.photos, annotated=False)
    dataset = shop.prepare(like=original.path, captions=info)
    assert dataset.schema == original.schema
    assert len(dataset.examples("test")) == 6


def test_inputs_from_another_source_are_refused(shop, original):
    def refuses(cause, photos=shop.photos, **options):
        features = files.write_hdf5(shop / "f.h5", photos, **options)
        shop.refuses(cause, like=original.path, features=features)

    refuses("width 4, not 8", files.make_photos(width=4))
    refuses("my detector", recipe='"my detector"')
    refuses("has boxes", fields=["features"])
    shop.refuses("spatial", like=original.path, graphs=write_graph_lines(shop))
    shop.refuses("--min-count", like=original.path, min_count=2)
    shop.refuses("not a dataset or a run", like=shop.folder)


def test_spatial_relations_do_not_stand_in_for_graphs(shop):
    first = shop.prepare(graphs=write_graph_lines(shop))
    shop.refuses("has relations", "--graphs", like=first.path)


def test_predicates_labels_and_scenes_are_numbered_as_in_the_original(shop):
    def write(name, label_names, scene_names):
        fields = ("features", "boxes", "size", "labels", "scenes")
        names = {"label_names": label_names, "scene_names": scene_names}
        return files.write_hdf5(shop / name, shop.photos, fields, **names)

    scenes = np.pad(give_scenes(shop), [(0, 0), (0, 1)])
    for photo, of_photo in zip(shop.photos, scenes, strict=True):
        photo.labels, photo.scenes = np.zeros(len(photo.boxes), int), of_photo
    features = write("a.h5", ["cat", "dog"], ["x", "y", "z"])
    first = shop.prepare(features=features, graphs=write_graph_lines(shop))
    like = {"like": first.path, "features": write("b.h5", ["dog"], ["y", "z", "x"])}
    second = shop.prepare(**like, graphs=write_graph_lines(shop, TRIPLETS[1:2], "other.jsonl"))
    first.schema.check_same_source(second.schema, first.schema.sources, "the new data")
    assert named_relations(second, 0) == TRIPLETS[1:2]
    assert set(second[0].labels) == {1}
    np.testing.assert_array_equal(second[0].scenes, scenes[0, [2, 0, 1]])
    shop.refuses("'eats'", "image 7", **like, graphs=write_graph_lines(shop, [(0, "eats", 1)]))
