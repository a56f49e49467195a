import io
import json
import sys

import numpy as np
import pytest
from PIL import Image

from input_pipeline.imports import import_tensorflow
from tests.readers import files
from tests.readers.files import assert_holds, assert_same_batches, left_out, table_rows, table_text

CAPTION_FILES = {
    "coco": files.write_coco,
    "tokens": files.write_tokens,
    "csv": files.write_table,
    "json lines": lambda path, photos: files.write_json_lines(
        path, [{"file_name": p.name, "text": c} for p in photos for c in p.captions]
    ),
    "json lines of lists": lambda path, photos: files.write_json_lines(
        path, [{"image_id": p.id, "captions": p.captions} for p in photos]
    ),
    "coco results": lambda path, photos: files.write_json(
        path, [{"image_id": p.id, "caption": c, "score": 1} for p in photos for c in p.captions]
    ),
    "flickr30k": lambda path, photos: files.write_lines(
        path,
        ["image_name| comment_number| comment"]
        + [f"{p.name}| {n}| {c}" for p in photos for n, c in enumerate(p.captions)],
    ),
    "a column a caption": lambda path, photos: files.write_lines(
        path, ["Photo,Caption 1,Caption 2", *(",".join([p.stem, *p.captions]) for p in photos)]
    ),
    "a list in a cell": lambda path, photos: files.write_lines(
        path, [table_text([["filename", "raw"], *([p.name, p.captions] for p in photos)])]
    ),
}


@pytest.mark.parametrize("write", CAPTION_FILES.values(), ids=CAPTION_FILES)
def test_each_format_gives_the_batches_of_karpathy_json(shop, write):
    captions = write(shop / "no_telling_suffix", shop.photos[::-1])
    dataset = shop.prepare(captions=captions, splits=files.write_split_lists(shop, shop.photos))
    assert_holds(dataset, shop.photos)
    assert_same_batches(dataset, shop.prepare())


def test_tfds_gives_splits_and_sizes(shop):
    tf = pytest.importorskip("tensorflow")
    tfds = pytest.importorskip("tensorflow_datasets")

    def example(photo):
        jpeg = io.BytesIO()
        Image.new("RGB", photo.size).save(jpeg, "JPEG")
        return {
            "image": jpeg.getvalue(),
            "image/id": np.int64(photo.id),
            "image/filename": photo.name,
            "captions": {"text": photo.captions},
        }

    def as_dataset(builder, split, **_):
        of_split = {"restval": shop.photos[:1]}.get(split) or [
            photo for photo in shop.photos[1:] if photo.split == split
        ]
        first, *rest = (tf.data.Dataset.from_tensors(example(photo)) for photo in of_split)
        for more in rest:
            first = first.concatenate(more)
        return first

    features = files.write_hdf5(shop / "no_sizes.h5", shop.photos, ("features", "boxes"), "id")
    with tfds.testing.mock_data(as_dataset_fn=as_dataset, policy=tfds.testing.MockPolicy.USE_CODE):
        assert_holds(shop.prepare(captions="tfds:coco_captions", features=features), shop.photos)
    shop.refuses("tfds:coco_captions", captions="tfds:mnist")


def test_tfds_without_tensorflow_says_what_to_install(shop, monkeypatch):
    import_tensorflow.cache_clear()
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    shop.refuses("pip install tensorflow", captions="tfds:coco_captions")


def test_prepare_takes_none_for_facts(shop):
    assert shop.prepare(facts="none").fingerprint == shop.prepare().fingerprint


UNTIDY_TABLES = {
    "semicolons": lambda rows: table_text(rows, delimiter=";"),
    "tabs": lambda rows: table_text(rows, delimiter="\t"),
    "bars": lambda rows: table_text(rows, delimiter="|"),
    "all quoted, with a mark": lambda rows: "\ufeff" + table_text(rows, quoting=1),
    "crlf": lambda rows: table_text(rows, lineterminator="\r\n"),
    "cr": lambda rows: table_text(rows, lineterminator="\r"),
    "header case": lambda rows: table_text([[" IMAGE", "Caption ", "Split"], *rows[1:]]),
    "empty rows": lambda rows: table_text([[], *rows[:3], [], ["", "", ""], *rows[3:], []]),
    "title": lambda rows: table_text([["Our photos; 2024", "", ""], [], *rows]),
    "index and padding": lambda rows: table_text([[n or "", *r, ""] for n, r in enumerate(rows)]),
    "joined": lambda rows: table_text(rows[:4]) + "\ufeff" + table_text(rows[:1] + rows[4:]),
}


@pytest.mark.parametrize("save", UNTIDY_TABLES.values(), ids=UNTIDY_TABLES)
def test_tables_as_people_save_them_give_the_clean_dataset(shop, save):
    shop.photos[0].captions = ["NA", 'A "red", red dog; a cat | a ball.']
    (shop / "saved.csv").write_bytes(save(table_rows(shop.photos)).encode())
    dataset = shop.prepare(captions=shop / "saved.csv")
    assert_holds(dataset, shop.photos)
    assert dataset.fingerprint == shop.prepare().fingerprint


@pytest.mark.parametrize(
    ("in_table", "in_features"), [("04", ""), ("", "04"), ("04", "04"), (".1f", "")]
)
def test_leading_zeros_are_kept_and_match_either_way(shop, in_table, in_features):
    for photo in shop.photos:
        photo.key = format(photo.id, in_features)
    rows = [[format(p.id, in_table), c, p.split] for p in shop.photos for c in p.captions]
    dataset = shop.prepare(
        captions=files.write_lines(shop / "t.csv", ["id,text,split", table_text(rows)]),
        features=files.write_hdf5(shop / "f.h5", shop.photos, key="key"),
    )
    assert dataset.ids[0] == ("0007" if in_table == "04" else 7)
    assert dataset.fingerprint == shop.prepare().fingerprint


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_its_flag(shop, encoding):
    shop.photos[0].captions = ["A café" if encoding == "cp1252" else "A cafe"]
    (shop / "t.csv").write_text(table_text(table_rows(shop.photos)), encoding)
    shop.refuses("t.csv", "--encoding", captions=shop / "t.csv")
    dataset = shop.prepare(captions=shop / "t.csv", encoding=encoding, stopwords=None)
    assert_holds(dataset, shop.photos)


def test_other_column_names_need_their_flags(shop):
    rows = [[*row, "de Marie"] for row in table_rows(shop.photos)]
    rows[0] = ["Bild", "Légende", "split", "Source"]
    table = files.write_lines(shop / "t.csv", [table_text(rows)])
    shop.refuses("t.csv", "'Bild', 'Légende'", "--image-column", "--caption-column", captions=table)
    dataset = shop.prepare(captions=table, image_column="bild", caption_column="Légende")
    assert_holds(dataset, shop.photos)


def test_quotation_marks_in_an_unquoted_tsv_are_text(shop):
    shop.photos[0].captions = ['"A dog', 'A ball"']
    table = files.write_lines(shop / "t.tsv", map("\t".join, table_rows(shop.photos)))
    assert_holds(shop.prepare(captions=table), shop.photos)


@pytest.mark.parametrize(
    ("line", "phrases"),
    [
        ("{name},A dog, running,train", ["4 cells", "double quotes"]),
        ("{name} A dog", ["nothing for the column"]),
        ("{name},A dog,spare", ["'spare'", "restval"]),
        ("{name},A dog,", ["split ''"]),
        ('{name},"A dog,train', ["quotation"]),
        ('{name},"A dog,train\n{name},A cat",train', ["runs on"]),
        ("{name},A dog,val", ["in split val", "in train at", "line 2"]),
    ],
)
def test_a_bad_table_row_is_named(shop, line, phrases):
    table = files.write_table(shop / "t.csv", shop.photos)
    table.write_text(table.read_text() + line.format(name=shop.photos[0].name))
    shop.refuses("t.csv, line 14", shop.photos[0].name, *phrases, captions=table)


def test_a_token_file_with_another_column_is_refused(shop):
    tokens = files.write_lines(shop / "t.txt", ["a.jpg#0\tA dog\t", "a.jpg#1\tA dog\tchecked"])
    shop.refuses("t.txt, line 2", "a.jpg", "tabs", captions=tokens)


def test_a_bad_table_row_can_be_skipped(shop):
    table = files.write_table(shop / "t.csv", shop.photos)
    table.write_text(table.read_text() + f"{shop.photos[0].name} A dog")
    shop.refuses("--skip-bad-rows", captions=table)
    assert_holds(shop.prepare(captions=table, skip_bad_rows=True), shop.photos)
    assert "t.csv, line 14" in shop.summary


@pytest.mark.parametrize("write", [files.write_karpathy, files.write_table])
def test_line_breaks_become_spaces_and_empty_captions_are_listed(shop, write):
    shop.photos[0].captions = [" A dog\r\nruns\u2028on\vgrass\n", "", " ... "]
    shop.photos[2].captions += [""]
    shop.photos[3].captions = [" "]
    dataset = shop.prepare(captions=write(shop / "captions", shop.photos))
    assert dataset.captions(0) == ["A dog runs on grass"]
    assert len(left_out(dataset)["empty captions"]) == 4
    assert left_out(dataset)["images with no captions"] == [shop.photos[3].name]


@pytest.mark.parametrize(
    ("captions", "phrase"),
    [(["x" * 50_001], "50,000 char"), (["a dog"] * 257, "257 captions")],
)
def test_captions_past_a_limit_are_refused(shop, captions, phrase):
    shop.photos[1].captions = captions
    shop.refuses("clean.json, images[1], image 38", phrase)


@pytest.mark.parametrize("write", [files.write_karpathy, files.write_coco])
def test_identical_entries_are_one_image_and_others_are_refused(shop, write):
    document = json.loads(write(shop / "c.json", shop.photos).read_text())
    document["images"].append(dict(document["images"][1]))
    splits = files.write_split_lists(shop, shop.photos)
    dataset = shop.prepare(captions=files.write_json(shop / "c.json", document), splits=splits)
    assert_holds(dataset, shop.photos)
    assert len(left_out(dataset)["exact repeats of an image's entry"]) == 1
    document["images"][-1] |= {"file_name": "other.jpg", "filename": "other.jpg"}
    captions = files.write_json(shop / "c.json", document)
    shop.refuses("images[6], image 38", "repeated", "images[1]", captions=captions)


def test_a_caption_of_an_unlisted_image_is_refused(shop):
    document = json.loads(files.write_coco(shop / "c.json", shop.photos).read_text())
    document["annotations"][3]["image_id"] = 999
    captions = files.write_json(shop / "c.json", document)
    shop.refuses("c.json, annotations[3], image 999", captions=captions)


@pytest.mark.parametrize(
    "caption",
    [
        "un élève naïf à l'école",
        "собака бежит по зелёной траве",
        "كَلْب يركض على العشب",
        "एक कुत्ता घास पर दौड़ रहा है",
        "سگ می\u200cدود",
    ],
)
def test_words_of_any_spaced_script_come_back_whole_from_batches(shop, caption):
    for photo in shop.photos:
        photo.captions = [caption.capitalize() + "."]
    dataset = shop.prepare(captions=files.write_table(shop / "t.csv", shop.photos))
    batch = next(dataset.batches(batch_size=1, loader="numpy"))
    assert dataset.schema.vocabulary.decode(batch.captions[0, 0]) == caption
    assert not shop.messages


@pytest.mark.parametrize("between", ["#{} ", "#{}    ", "#zhc#{} ", "#enc#{}\t"])
def test_a_token_file_may_have_spaces_and_a_language_tag(shop, between):
    lines = (p.name + between.format(n) + c for p in shop.photos for n, c in enumerate(p.captions))
    tokens = files.write_lines(shop / "t.txt", lines)
    splits = files.write_split_lists(shop, shop.photos)
    assert_holds(shop.prepare(captions=tokens, splits=splits), shop.photos)
