import functools
import json
import shutil

import numpy as np
import pytest

from input_pipeline import UserError, train_relations
from input_pipeline.data.assets import Assets
from input_pipeline.readers.relation_annotations import Thing, Triplet, read_annotations
from input_pipeline.relations.classifier import RelationClassifier
from input_pipeline.relations.network import log_prior, pair_geometry
from tests.photos.studio import command, write_vrd
from tests.readers import files
from tests.readers.test_graphs_and_scenes import named_relations, write_graph_lines

RIDER, BELOW, BESIDE = (0.2, 0.1, 0.35, 0.35), (0.15, 0.3, 0.4, 0.5), (0.57, 0.1, 0.82, 0.3)


def accuracy_of(model):
    return json.loads((model / "scores.json").read_text())["accuracy"]


def commonest_predicate_accuracy(vrd):
    """For each pair of labels, the predicate that joins them most often in training."""
    train, test = (
        np.array(
            [
                (r["subject"]["category"], r["object"]["category"], r["predicate"])
                for image in json.loads((vrd / f"annotations_{split}.json").read_text()).values()
                for r in image
            ]
        ).T
        for split in ("train", "test")
    )
    counts = np.zeros((100, 100, 70))
    np.add.at(counts, tuple(train), 1)
    return np.mean(counts[test[0], test[1]].argmax(axis=1) == test[2])


def test_geometry_decides_what_the_prior_cannot(relation_model):
    accuracy = accuracy_of(relation_model)
    expected = commonest_predicate_accuracy(relation_model.parent)
    assert accuracy["labels and boxes"] == {"prior": pytest.approx(expected), "classifier": 1}
    assert accuracy["boxes alone"]["classifier"] == 1 > expected


@pytest.mark.extras
def test_it_beats_the_prior_on_vrd(real_data, tmp_path):
    command(train_relations.main, "--annotations", real_data / "vrd", "--out", tmp_path / "model")
    accuracy = accuracy_of(tmp_path / "model")["labels and boxes"]
    assert accuracy["prior"] >= commonest_predicate_accuracy(real_data / "vrd")
    assert accuracy["classifier"] > accuracy["prior"] + 0.02


def test_the_prior_backs_off_for_rare_pairs_and_unknown_labels():
    counts = np.zeros((4, 4, 2), np.float32)
    counts[1, 2], counts[3, 1] = (900, 100), (0, 3000)
    labels = np.array([[1, 2], [1, 0], [1, 3], [0, 0]])
    expected = [0.9, 0.9, 0.9, 900 / 4000]
    np.testing.assert_allclose(np.exp(log_prior(counts, labels))[:, 0], expected, atol=0.005)


def test_geometry_is_the_same_in_pixels_and_in_shares():
    subjects, objects = np.array([RIDER, RIDER]), np.array([BELOW, BESIDE])
    size = np.array([640, 200] * 2)
    in_shares = pair_geometry(subjects, objects)
    np.testing.assert_allclose(pair_geometry(subjects * size, objects * size), in_shares, atol=1e-5)
    assert in_shares[:, -1] == pytest.approx([0.0075 / (0.0375 + 0.05 - 0.0075), 0])  # IoU
    assert np.isfinite(pair_geometry(np.zeros((1, 4)), np.zeros((1, 4)))).all()


def test_both_formats_give_the_same_triplets(tmp_path):
    vrd = write_vrd(tmp_path / "vrd")
    ends = {"subject": {"category": 0, "bbox": [2, 6, 1, 4]}}
    ends["object"] = {"category": 1, "bbox": [20, 60, 10, 40]}
    files.write_json(vrd / "one.json", {"a.jpg": [{"predicate": 1, **ends}], "b.jpg": []})
    ends = {"subject": {"name": "Person", "x": 1, "y": 2, "w": 3, "h": 4}}
    ends["object"] = {"names": ["bike", "cycle"], "x": 10, "y": 20, "w": 30, "h": 40}
    images = [{"image_id": 1, "relationships": [{"predicate": "NEXT  TO ", **ends}]}]
    (tmp_path / "genome.json").write_text(json.dumps(images), encoding="utf-8-sig")
    expected = Triplet(Thing("person", (1, 2, 4, 6)), "next to", Thing("bike", (10, 20, 40, 60)))
    assert read_annotations(vrd / "one.json") == [[expected]]
    assert read_annotations(tmp_path / "genome.json") == [[expected]]


@pytest.mark.extras
def test_it_trains_on_real_visual_genome_files(real_data, tmp_path):
    genome, options = real_data / "formats/visual_genome", ["--max-labels", 20]
    command(train_relations.main, "--annotations", genome, "--out", tmp_path / "model", *options)
    model = RelationClassifier.load(Assets.in_folder(tmp_path / "model"))
    assert (model.predicates[0], len(model.labels)) == ("on", 20)


def test_bad_annotations_are_refused_by_name(tmp_path):
    vrd = write_vrd(tmp_path / "vrd")
    training = vrd / "annotations_train.json"
    text = training.read_text()

    def refusal(*options):
        arguments = ["--annotations", vrd, "--out", tmp_path / "model", *options]
        return command(train_relations.main, *arguments, status=2)[1]

    assert "is the training file" in refusal("--test", training)
    for cause, changed in [
        ("cannot be read as UTF-8 JSON", text[:-20]),
        ("image train0.jpg: -1 is not a number", text.replace('"category": 1', '"category": -1')),
        ("ends before it starts", text.replace('"bbox": [', '"bbox": [999')),
        ("holds no relations", "{}"),
    ]:
        training.write_text(changed)
        assert cause in refusal()
    (vrd / "objects.json").unlink()
    assert "objects.json" in refusal()
    assert not (tmp_path / "model").exists()


def test_prepare_predicts_graphs_and_like_keeps_the_model(relation_model, tmp_path):
    shop = files.Workshop(tmp_path)
    for number, photo in enumerate(shop.photos):
        boxes = [(0, 0, 1, 1), RIDER, BESIDE if number % 2 else BELOW]
        photo.features, photo.boxes = (
            photo.features[:3],
            np.float32(boxes) * np.float32(photo.size * 2),
        )
        photo.labels = [[0, 1, 2], [0, 1, 2], [0, 1, 3], [0, 3, 3], [0, 0, 1], [0, 0, 0]][number]
    names = ["image", "person", "bicycle", "zebra"]
    fields = ("features", "boxes", "size", "labels")
    features = files.write_hdf5(shop / "f.h5", shop.photos, fields, label_names=names)
    dataset = shop.prepare(features=features, relation_model=relation_model)
    first = [named_relations(dataset, number)[:1] for number in range(6)]
    assert first == [[(1, "ride", 2)], [(1, "next to", 2)]] * 2 + [[], []]
    model = RelationClassifier.load(Assets.in_folder(relation_model))
    assert model.numbers_of(names).tolist() == [-1, 2, 1, 0]

    again = shop.prepare(features=features, like=dataset.path)
    assert again.schema == dataset.schema
    files.assert_same_batches(again, dataset)
    refuses = functools.partial(shop.refuses, features=features)
    refuses("spatial", like=shop.prepare(features=features).path, relation_model=relation_model)
    refuses("only one", relation_model=relation_model, graphs=write_graph_lines(shop))
    refuses("train-relations", relation_model=tmp_path)
    no_boxes = files.write_hdf5(shop / "g.h5", shop.photos, ["features"])
    shop.refuses("no boxes", features=no_boxes, relation_model=relation_model)
    unlabelled = shop.prepare(relation_model=relation_model)
    assert "boxes alone" in shop.messages
    assert unlabelled.counts("relation").tolist() == [3] * 6


def test_a_damaged_or_newer_model_is_refused(relation_model, tmp_path):
    document = shutil.copytree(relation_model, tmp_path / "model") / "relations.json"
    text = document.read_text()
    for cause, old, new in [
        ("damaged", "ride", "eat"),
        ("Upgrade", '"version": 1', '"version": 2'),
    ]:
        document.write_text(text.replace(old, new))
        with pytest.raises(UserError, match=cause):
            RelationClassifier.load(Assets.in_folder(document.parent))
