"""Each real sample converts, and holds what its source holds when decoded by other means."""

import base64
import collections
import json

import h5py
import numpy as np
import pytest

from input_pipeline.readers.captions import read_captions_files
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.records import ReadingReport
from tests.readers import files
from tests.readers.test_graphs_and_scenes import write_sgb


def decoded(cell, dtype=np.float32):
    return np.frombuffer(base64.b64decode(cell), dtype)


@pytest.mark.parametrize("name", ["bottom_up_36.tsv", "lxmert_36.tsv"])
def test_tsv_samples(shop, real_data, name):
    path = real_data / "formats" / name
    rows = {int(row[0][-12:]): row for row in map(str.split, path.read_text().splitlines())}
    table = files.write_lines(shop / "t.csv", ["image_id,caption", *(f"{n},a dog" for n in rows)])
    dataset = shop.prepare(captions=table, features=path)
    assert dataset.ids == sorted(rows) and len(rows) == 10
    for index, image_id in enumerate(dataset.ids):
        row, example = rows[image_id], dataset[index]
        width, height = map(int, row[2:0:-1] if "lxmert" in name else row[1:3])
        assert example.features.shape == (36, 2048)
        np.testing.assert_array_equal(example.features.ravel(), decoded(row[-1]).astype(np.float16))
        pixels = example.boxes * [width, height, width, height]
        np.testing.assert_allclose(pixels.ravel(), decoded(row[-2]), atol=1e-3)
        if "lxmert" in name:
            np.testing.assert_array_equal(example.labels, decoded(row[3], np.int64))


def test_cocobu_sample(shop, real_data):
    folder = real_data / "formats/cocobu"
    features, boxes = folder / "bu/cocobu_att", folder / "bu/cocobu_box_relative"
    captions = folder / "dataset_coco_testing.json"
    dataset = shop.prepare(captions=captions, features=features, boxes=boxes)
    entries = json.loads(captions.read_text())["images"]
    assert len(dataset) == len(entries) == 5
    for entry in entries:
        index, name = dataset.ids.index(entry["cocoid"]), f"{entry['cocoid']}.npy"
        assert dataset.splits[index] == entry["split"].replace("restval", "train")
        raw = [sentence["raw"].split() for sentence in entry["sentences"]]
        assert [caption.split(" ") for caption in dataset.captions(index)] == raw
        np.testing.assert_array_equal(dataset[index].features, np.float16(np.load(features / name)))
        np.testing.assert_allclose(dataset[index].boxes, np.load(boxes / name), atol=1e-7)


def test_flickr8k_token_file_against_its_karpathy_json_and_feature_file(shop, real_data):
    folder = real_data / "flickr8k"
    entries = json.loads((folder / "dataset_flickr8k.json").read_text())["images"][::20]
    with h5py.File(folder / "features.h5") as whole, h5py.File(shop / "part.h5", "w") as part:
        part.attrs.update(whole.attrs)
        for entry in entries:
            for field in ("features", "boxes", "size", "labels", "scenes"):
                whole.copy(f"{entry['filename'][:-4]}_{field}", part)
    # With only "a" in the vocabulary, there are no concepts to fit.
    options = {"features": shop / "part.h5", "skip_missing": True, "min_count": 2000}
    lists = sorted(folder.glob("text/*Images.txt"))
    dataset = shop.prepare(
        captions=folder / "text/Flickr8k.token.txt", splits=lists, skip_unlisted=True, **options
    )
    assert "2258277193_586949ec62.jpg.1" in str(files.left_out(dataset))
    from_json = shop.prepare(captions=folder / "dataset_flickr8k.json", **options)
    assert dataset.fingerprint == from_json.fingerprint
    assert dataset.file_names == [entry["filename"] for entry in entries]
    with h5py.File(folder / "features.h5") as source:
        for index, entry in enumerate(entries):
            stem, example = entry["filename"][:-4], dataset[index]
            assert dataset.splits[index] == entry["split"]
            assert dataset.captions(index) == [sentence["raw"] for sentence in entry["sentences"]]
            for field in ("features", "labels", "scenes"):
                np.testing.assert_array_equal(
                    getattr(example, field), source[f"{stem}_{field}"][()]
                )
            pixels = source[f"{stem}_boxes"][()].clip(0, 224)
            np.testing.assert_allclose(example.boxes * 224, pixels, atol=1e-3)


@pytest.mark.parametrize(
    "name", ["captions_val2017.json", "captions_karpathy_test.json", "systems"]
)
def test_coco_captions_and_results(real_data, name):
    path = real_data / "coco" / name
    path = min(path.glob("*.json")) if path.is_dir() else path
    document = json.loads(path.read_text())
    expected = collections.defaultdict(list)
    for record in document if name == "systems" else document["annotations"]:
        expected[int(record["image_id"])].append(record["caption"].split())
    images = read_captions_files([str(path)], ReadingOptions(), ReadingReport())
    assert {image.id: [c.split(" ") for c in image.captions] for image in images} == expected


def test_coco_photos_give_the_sizes_that_their_captions_file_states(shop, real_data):
    folder = real_data / "coco"
    listed = json.loads((folder / "captions_val2017.json").read_text())["images"]
    shop.photos = [
        files.Photo(
            entry["id"], "val", ["a dog"], size, np.ones((1, 2)), np.float32([[9, 9, *size]])
        )
        for entry in listed
        if (folder / "photos" / entry["file_name"]).exists()
        for size in [(entry["width"], entry["height"])]
    ]
    assert len(shop.photos) == 30
    features = files.write_hdf5(shop / "f.h5", shop.photos, ("features", "boxes"), key="id")
    files.assert_holds(shop.prepare(features=features, photos=folder / "photos"), shop.photos)


def test_sgae_names_from_their_python_2_pickle(shop, real_data):
    def graph(photo):
        objects = np.arange(len(photo.boxes))[:, None] * np.ones(7)
        return np.array({"rela_matrix": np.array([[0.0, 1, 408]]), "obj_attr": objects})

    path = real_data / "formats/sgae/coco_pred_sg_rela.npy"
    graphs = files.write_folder(shop / "graphs", shop.photos, graph)
    dataset = shop.prepare(graphs=graphs, graph_names=path)
    names = dataset.schema.names
    assert names["relations"][dataset[0].relations[0, 1]] == "on"
    assert [names["labels"][label] for label in dataset[0].labels[:2]] == ["clock", "street"]
    assert (len(names["labels"]), names["labels"][-1]) == (472, "belonging to")


def test_sgb_predicates_and_places365_names(shop, real_data):
    graphs = write_sgb(shop)
    info = json.loads((real_data / "formats/sgb/custom_data_info.json").read_text())
    info["idx_to_files"] = [photo.name for photo in shop.photos]  # the sample lists none
    places = (real_data / "formats/places365/categories_places365.txt").read_text().splitlines()
    ids = [photo.id for photo in shop.photos]
    np.savez(shop / "s.npz", ids=ids, probabilities=np.eye(6, 365), names=places)
    names = files.write_json(shop / "info.json", info)
    schema = shop.prepare(graphs=graphs, graph_names=names, scenes=shop / "s.npz").schema
    assert list(schema.names["relations"]) == info["ind_to_predicates"][1:]
    with h5py.File(real_data / "flickr8k/features.h5") as file:
        assert list(schema.names["scenes"]) == list(file.attrs["scene_names"])
