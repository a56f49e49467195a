import json
import os
import pickle

import numpy as np
import pytest

from tests.readers import files

PREDICATES = ("under", "on", "near")
TRIPLETS = [(2, "on", 0), (0, "under", 1), (1, "near", 2)]
SCENES = ("underwater/ocean_deep", "alley")


def named_relations(dataset, index):
    names = dataset.schema.names["relations"]
    return [(first, names[name], last) for first, name, last in dataset[index].relations.tolist()]


def sgae_graph(regions, triplets=TRIPLETS):
    rows = np.arange(regions)
    relations = [(first, last, PREDICATES.index(name)) for first, name, last in triplets]
    return {
        "rela_matrix": np.array(relations, float),
        "obj_attr": np.column_stack([rows, 3 + rows % 2, np.zeros((regions, 5))]),
    }


def write_sgae(shop, graph_of=lambda photo: sgae_graph(len(photo.boxes)), name="coco_img_sg"):
    names = {"i2w": dict(enumerate([*PREDICATES, "dog", "cat"]))}
    np.save(shop / "coco_pred_sg_rela.npy", np.array(names))
    return files.write_folder(shop / name, shop.photos, lambda photo: np.array(graph_of(photo)))


def write_graph_lines(shop, triplets=TRIPLETS, name="graphs.jsonl"):
    records = [{"image_id": photo.id, "relations": triplets} for photo in shop.photos]
    return files.write_json_lines(shop / name, records)


def write_sgb(shop):
    """Its boxes are the first three regions in reverse, a little off, and one that is no region."""
    predictions = {}
    for number, photo in enumerate(shop.photos):
        scale = min(600 / photo.size[1], 1000 / photo.size[0])
        pairs = [(2 - first, 2 - last) for first, _, last in TRIPLETS]
        labels = [1 + PREDICATES.index(name) for _, name, _ in TRIPLETS]
        predictions[number] = {
            "bbox": [*((photo.boxes[2::-1] + 1) * scale).tolist(), [0, 0, 5, 5]],
            "bbox_labels": [1] * 4,
            "bbox_scores": [0.5] * 4,
            # A weaker relation of the first pair, one with the stray box, and the background.
            "rel_pairs": [pairs[0], (3, 0), (0, 1), *pairs],
            "rel_labels": [3, 1, 0, *labels],
            "rel_scores": [0.1, 0.9, 0.9, 0.8, 0.7, 0.6],
        }
    (shop / "sgb").mkdir()
    info = {
        "idx_to_files": [f"/somewhere/{photo.name}" for photo in shop.photos],
        "ind_to_predicates": ["__background__", *PREDICATES],
    }
    files.write_json(shop / "sgb/custom_data_info.json", info)
    return files.write_json(shop / "sgb/custom_prediction.json", predictions)


@pytest.mark.parametrize(
    "write", [write_sgae, write_graph_lines, write_sgb, lambda shop: write_sgb(shop).parent]
)
def test_each_graph_format_gives_the_same_triplets(shop, write):
    dataset = shop.prepare(graphs=write(shop))
    assert [named_relations(dataset, index) for index in range(6)] == [TRIPLETS] * 6


def test_predicates_are_read_in_any_case(shop):
    dataset = shop.prepare(graphs=write_graph_lines(shop, [(0, "On ", 1), (1, "on", 2)]))
    assert dataset.schema.names["relations"] == ("on",)


def test_sgae_gives_labels_and_may_have_no_relations(shop):
    dataset = shop.prepare(graphs=write_sgae(shop, lambda p: sgae_graph(len(p.boxes), [])))
    assert dataset[0].relations.shape == (0, 3)
    assert [dataset.schema.names["labels"][n] for n in dataset[0].labels[:2]] == ["dog", "cat"]


def test_sgae_in_the_old_pickle_protocol(shop):
    graphs = write_sgae(shop)
    graph = sgae_graph(len(shop.photos[0].boxes))
    graph["rela_matrix"] = np.asfortranarray(graph["rela_matrix"]).astype(">f4")
    with (graphs / "7.npy").open("wb") as file:
        header = {"descr": "|O", "fortran_order": False, "shape": ()}
        np.lib.format.write_array_header_1_0(file, header)
        pickle.dump(np.array(graph), file, protocol=2)
    assert named_relations(shop.prepare(graphs=graphs), 0) == TRIPLETS


def test_graphs_of_other_regions_are_refused_even_when_skipping(shop):
    graphs = write_sgae(shop, lambda photo: sgae_graph(50))
    shop.refuses("7.npy, image 7", "50 objects", "not 36", graphs=graphs, skip_bad_rows=True)
    shop.refuses("line 1, image 7", "row 40", graphs=write_graph_lines(shop, [(0, "on", 40)]))


def test_graphs_parsed_from_captions_are_refused(shop):
    shop.refuses("reference captions", graphs=write_sgae(shop, name="coco_spice_sg2"))
    renamed = write_sgae(shop, lambda photo: {"rela_info": np.ones((1, 3)), "obj_info": [1]})
    shop.refuses("reference captions", "coco_img_sg", graphs=renamed)


def test_a_pickle_runs_nothing(shop):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(shop / "made"),)

    folder = write_sgae(shop, lambda photo: {"rela_matrix": MakesFolder()})
    shop.refuses("7.npy", "mkdir", "only arrays", graphs=folder)
    shop.refuses(".npy", "pickled", features=folder)
    assert not (shop / "made").exists()


def test_sgae_needs_its_names(shop):
    graphs = write_sgae(shop)
    names = (shop / "coco_pred_sg_rela.npy").rename(shop / "names.npy")
    shop.refuses("--graph-names", graphs=graphs)
    assert named_relations(shop.prepare(graphs=graphs, graph_names=names), 0) == TRIPLETS


@pytest.mark.parametrize(
    ("triplets", "cause"),
    [([(0, 1, "on")], "not text"), ([(-1, "on", 0)], "row"), ([(0, "on", 1)] * 1025, "limit")],
)
def test_a_bad_graph_line_is_named(shop, triplets, cause):
    shop.refuses("graphs.jsonl, line 1, image 7", cause, graphs=write_graph_lines(shop, triplets))


def test_an_image_without_a_graph_is_refused_or_left_out(shop):
    graphs = write_sgae(shop)
    (graphs / "7.npy").unlink()
    shop.refuses("no graphs", shop.photos[0].name, "--skip-missing", graphs=graphs)
    files.assert_holds(shop.prepare(graphs=graphs, skip_missing=True), shop.photos[1:])


def test_sgb_needs_boxes_in_its_usual_frame(shop):
    graphs = write_sgb(shop)
    boxless = files.write_hdf5(shop / "f.h5", shop.photos, ["features"])
    shop.refuses("--boxes", graphs=graphs, features=boxless)
    predictions = json.loads(graphs.read_text())
    predictions["1"]["bbox"][0][2] = 1333
    shop.refuses("entry 1", "outside", graphs=files.write_json(graphs, predictions))


def give_scenes(shop):
    for photo in shop.photos:
        photo.scenes = np.float32([photo.id / 256, 1 - photo.id / 256])
    return np.stack([photo.scenes for photo in shop.photos])


def test_scenes_are_the_same_in_each_form(shop):
    scenes = give_scenes(shop)
    np.savez(
        shop / "s.npz",
        ids=[photo.id for photo in shop.photos[::-1]],
        probabilities=scenes[::-1],
        names=["/u/underwater/ocean_deep 342", "/a/alley 4"],
    )
    fields = ("features", "boxes", "size", "scenes")
    datasets = [
        shop.prepare(scenes=shop / "s.npz"),
        shop.prepare(
            scenes=files.write_hdf5(shop / "s", shop.photos, ["scenes"], scene_names=SCENES)
        ),
        shop.prepare(
            features=files.write_hdf5(shop / "f", shop.photos, fields, scene_names=SCENES)
        ),
    ]
    for dataset in datasets:
        assert dataset.schema.names["scenes"] == SCENES
        np.testing.assert_array_equal([dataset[index].scenes for index in range(6)], scenes)


def test_scenes_that_are_no_probabilities_are_refused(shop):
    ids = [photo.name for photo in shop.photos]
    np.savez(shop / "s.npz", ids=ids, probabilities=give_scenes(shop) * 9)
    shop.refuses("s.npz, row 0", ids[0], "softmax", scenes=shop / "s.npz")
    np.savez(shop / "s.npz", ids=ids[1:], probabilities=give_scenes(shop))
    shop.refuses("s.npz", "a row for each id", scenes=shop / "s.npz")
