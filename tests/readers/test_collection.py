"""Each kind of collection gives every photo its own captions, under a name that stays."""

import concurrent.futures
import io
import json
import random
import tarfile

import pyarrow
import pytest
from pyarrow import parquet

from input_pipeline import UserError
from input_pipeline.readers.captions import read_captions_files
from input_pipeline.readers.collection import find_collection_photos, read_collection
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import list_photos
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables import parquet as parquet_reader


def photo(word):
    """No reader decodes a photo, so it needs only JPEG's first bytes."""
    return b"\xff\xd8\xff" + word.encode()


def lines(*records):
    return "\n".join(map(json.dumps, records))


def shard(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            data = content if isinstance(content, bytes) else content.encode()
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def table(*rows, **options):
    parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO(), **options)
    return file.getvalue()


def held(word, path=None):
    return {"image": {"bytes": photo(word), "path": path}, "text": f"a {word}"}


def task(name, *annotations):
    def annotation(text):
        result = {"type": "textarea", "from_name": "answer", "value": {"text": [text]}}
        return {"result": [result], "was_cancelled": text == "skipped"}

    data = {"captioning": name, "caption": "a model's draft"}
    return {"id": 1, "data": data, "annotations": list(map(annotation, annotations))}


@pytest.fixture
def collect(tmp_path):
    """Writes the files, and gives each photo's name, split and captions by what it shows."""

    def read(files, photos=("",), captions=(), skip_missing=False, **options):
        for name, content in files.items():
            (path := tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        photos, captions = ([str(tmp_path / "pets" / n) for n in own] for own in (photos, captions))
        read.report = ReadingReport(skip_missing=skip_missing)
        found = read_collection(photos, captions, ReadingOptions(**options), read.report)
        listed = {photo.name: photo.read() for photo in find_collection_photos(photos)}
        shown = {}
        for image in found.images:
            own = found.photo_of[image.id]
            assert own.name == image.file_name and listed[own.name] == own.read()
            shown[own.read()[3:].decode()] = (own.name, image.split, *image.captions)
        return shown

    return read


LOOSE = {"in/1.jpg": photo("dog"), "2.png": photo("cat")}
CSV = "image,caption\n1.jpg,a dog\n2,a cat"
UPLOAD = "/data/upload/3/0a1b2c3d-"
FOLDERS = {
    "one table": {"list.csv": CSV, "README.txt": "Our pets"},
    "named captions": {"captions.txt": CSV, "sizes.csv": "image,width"},
    "txt": {"in/1.txt": "a dog", "2.txt": "a cat\n", "info.json": "{}"},
    "txt and json": {"in/1.txt": "a dog", "2.txt": "a cat", "2.json": '{"url": "a/2.png"}'},
    "caption": {"in/1.jpg.caption": "a dog", "2.caption": "a cat"},
    "json": {
        "in/1.json": '{"caption": "a dog", "file": "9.jpg"}',
        "2.png.json": '{"caption": ["a cat"]}',
    },
    "json in txt": {"in/1.txt": '{"caption": "a dog"}', "2.txt": '["a cat"]'},
    "json and captions": {"in/1.json": "{}", "2.json": '{"text": "a b"}', "captions.csv": CSV},
    "ndjson": {"a.ndjson": lines({"1.jpg": "a dog"}, {"2.png": "a cat"})},
    "metadata": {"metadata.csv": "file_name,text\nin/1.jpg,a dog\n2.png,a cat"},
    "label studio": {
        "project-3.json": json.dumps(
            [
                task("/data/local-files/?d=in/1.jpg", "skipped", "a dog"),
                task(f"{UPLOAD}2.png", "a cat"),
                task(f"{UPLOAD}not_done.png"),
            ]
        )
    },
    "label studio, min": {
        "project-3.json": json.dumps(
            [
                {"captioning": f"{UPLOAD}1.jpg", "id": 2, "caption": "a dog", "annotator": 1},
                {"captioning": f"{UPLOAD}2.png", "id": 1, "caption": "a cat", "annotator": 1},
            ]
        )
    },
}


@pytest.mark.parametrize("other", ["one table", "label studio"])
def test_sidecars_beside_a_table_need_the_flag(collect, other):
    with pytest.raises(UserError, match=r"could be in.*--captions"):
        collect(LOOSE | FOLDERS["txt"] | FOLDERS[other])


@pytest.mark.parametrize("files", FOLDERS.values(), ids=FOLDERS)
def test_a_folder_holds_its_captions(collect, files):
    found = collect(LOOSE | files | {"spare.jpg": photo("bus")})
    assert found == {"dog": ("in/1.jpg", "", "a dog"), "cat": ("2.png", "", "a cat")}
    assert collect.report.left_out["photos with no captions"] == ["spare.jpg"]


TWINS = {"train/1.jpg": photo("dog"), "test/1.jpg": photo("cat")}
SPLIT_FOLDERS = {
    "metadata": {
        "train/metadata.jsonl": lines({"file_name": "1.jpg", "text": "a dog"}),
        "test/metadata.parquet": table({"file_name": "1.jpg", "text": "a cat"}),
    },
    "sidecars": {"train/1.txt": "a dog", "test/1.txt": "a cat"},
}
BY_SPLIT = {"dog": ("train/1.jpg", "train", "a dog"), "cat": ("test/1.jpg", "test", "a cat")}


@pytest.mark.parametrize("photos", [[""], ["train", "test"]])
@pytest.mark.parametrize("files", SPLIT_FOLDERS.values(), ids=SPLIT_FOLDERS)
def test_folders_named_after_splits_keep_them(collect, files, photos):
    assert collect(TWINS | files, photos) == BY_SPLIT


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.csv": "file_name,text\ntrain/1.jpg,a dog\ntest/1.jpg,a cat"},
        {"train.csv": "train/1.jpg,a dog", "test.csv": "test/1.jpg,a cat"},
    ],
)
def test_files_at_the_top_keep_splits(collect, files):
    assert collect(TWINS | files) == BY_SPLIT


def test_each_folder_may_have_its_own_captions_file(collect):
    files = {"train/list.csv": "1.jpg,a dog", "test/list.csv": "1.jpg,a cat"}
    assert collect(TWINS | files, ["train", "test"]) == BY_SPLIT


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no captions file.*--captions"),
        ({"tags.xml": "<a/>"}, r"tags\.xml is XML"),
        ({"2.json": '{"caption": "a'} | {"in/1.json": "{}"}, r"2\.json is not whole JSON"),
        ({"2.json": '{"caption": "a cat"}', "a.csv": CSV}, r"2\.json, .*a\.csv"),
        ({"a.csv": CSV, "b.csv": CSV}, r"a\.csv, .*b\.csv.*--captions"),
        ({"captions.csv": CSV, "2.txt": "a cat"}, r"2\.txt, .*captions\.csv"),
        ({"a.csv": f"{CSV}\n3.jpg,a bus"}, r"1 of the 3 .*3\.jpg .*line 4.*--skip-missing"),
        ({"a.csv": "image,caption\nx.jpg,a bus"}, "No image of"),
    ],
)
def test_unclear_or_missing_captions_are_refused(collect, files, message):
    with pytest.raises(UserError, match=message):
        collect(LOOSE | files)


def test_captions_with_no_photo_can_be_skipped(collect):
    files = LOOSE | {"a.csv": f"{CSV}\n3.jpg,a bus", "b.csv": ""}
    assert collect(files, captions=["a.csv"], skip_missing=True).keys() == {"dog", "cat"}
    assert collect.report.left_out == {"captioned images with no photo": ["3.jpg"]}


def test_parquet_photos_keep_their_names_when_rows_move(collect):
    again = held("dog") | {"text": "a pup"}
    files = {
        "data/train-00000-of-00002.parquet": table(held("dog"), held("bus")),
        "data/train-00001-of-00002.parquet": table(again),
        "data/test-00000-of-00001.parquet": table(held("cat")),
    }
    found = collect(files)
    assert [found[word][1:] for word in ("dog", "cat")] == [
        ("train", "a dog", "a pup"),
        ("test", "a cat"),
    ]
    moved = collect({"all.parquet": table(held("cat"), held("dog"))}, ["all.parquet"])
    assert [moved[word][0] for word in moved] == [found[word][0] for word in moved]


def test_photos_inside_files_that_share_a_name_stay_apart(collect):
    rows = held("dog", "1.jpg"), held("cat", "1.jpg"), held("bus", "2.jpg")
    found = collect({"a.parquet": table(*rows)})
    assert {word: own[2:] for word, own in found.items()} == {w: (f"a {w}",) for w in found}
    assert len(found) == 3 and found["bus"][0] == "2.jpg"


def test_a_column_of_names_or_ids_names_bare_photos(collect):
    row = {"image_id": 7, "jpg": photo("dog"), "caption": "a dog"}
    assert collect({"a.parquet": table(row)}) == {"dog": ("7", "", "a dog")}


def test_parquet_is_unpacked_once_in_order_and_right_in_any(tmp_path, monkeypatch):
    words = [f"dog {number}" for number in range(300)]
    (path := tmp_path / "a.parquet").write_bytes(table(*map(held, words), row_group_size=200))
    photos = find_collection_photos([str(path)])
    groups, unpack = [], parquet_reader._photos
    monkeypatch.setattr(parquet_reader, "_photos", lambda *at: groups.append(at[2]) or unpack(*at))
    assert [own.read() for own in photos] == list(map(photo, words))
    assert groups == [0, 1]
    order = random.Random(0).sample(range(300), 60)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: photos[n].read(), order)) == [photo(words[n]) for n in order]


@pytest.mark.parametrize("ending", ["txt", "json"])
def test_shards_may_each_number_their_samples_from_0(collect, tmp_path, ending):
    def sample(key, word):
        record = json.dumps({"caption": f"a {word}", "url": "https://example.invalid/9.jpg"})
        text = f"a {word}" if ending == "txt" else record
        return {f"{key}.jpg": photo(word), f"{key}.seg.png": b"mask", f"{key}.{ending}": text}

    files = {
        "00000.tar": shard(sample("./0", "dog") | sample("./1", "bus") | {"./._0.jpg": b""}),
        "00001.tar": shard(sample("0", "cat")),
        "00000.parquet": table({"key": "0", "caption": "a dog"}),
    }
    found = collect(files)
    assert found == {
        "dog": ("00000/0.jpg", "", "a dog"),
        "bus": ("1.jpg", "", "a bus"),
        "cat": ("00001/0.jpg", "", "a cat"),
    }
    images = read_captions_files([str(tmp_path / "pets")], ReadingOptions(), ReadingReport())
    assert [(i.file_name, i.split, *i.captions) for i in images] == list(found.values())


@pytest.mark.parametrize("photos", [[""], ["dogs", "cats"], ["dogs/0.tar", "cats/0.tar"]])
def test_shards_of_one_name_stay_apart(collect, photos):
    files = {f"{w}s/0.tar": shard({"1.jpg": photo(w), "1.txt": f"a {w}"}) for w in ("dog", "cat")}
    assert collect(files, photos) == {w: (f"{w}s/0/1.jpg", "", f"a {w}") for w in ("dog", "cat")}


@pytest.mark.parametrize("packed", [False, True])
def test_json_that_is_asked_for_is_read_as_json(collect, packed):
    files = {"1.jpg": photo("dog"), "1.txt": "tags", "1.json": '{"caption": "a dog", "width": 4}'}
    found = collect({"a.tar": shard(files)} if packed else files, sidecar_ending="json")
    assert found == {"dog": ("1.jpg", "", "a dog")}


def test_a_photos_name_does_not_make_its_json_a_table(collect):
    files = {f"{name}.jpg": photo(name) for name in ("captioned", "plain")}
    files |= {
        f"{name}.json": json.dumps({"text": f"a {name} dog"}) for name in ("captioned", "plain")
    }
    assert [own[2] for own in collect(files).values()] == ["a captioned dog", "a plain dog"]


def test_xml_is_no_sidecar(collect):
    with pytest.raises(UserError, match=r"2\.xml is XML"):
        collect(LOOSE | {"2.xml": "<x>a cat</x>"}, sidecar_ending="xml")


def test_takeout_cuts_and_numbers_its_sidecars(collect):
    long, longer = "Screenshot_2017-07-05-10-05-26.png", "a" * 45 + "_b.jpg"
    sidecar_of = {
        "a.jpg": "a.jpg.supplemental-metadata.json",
        "a(1).jpg": "a.jpg.supplemental-metadata(1).json",
        "b(1).jpg": "b(1).jpg.supplemental-metadata.json",
        "c(2).jpg": "c.jpg(2).json",
        long: f"{long}.supplementa.json",
        longer: "a" * 45 + "_.json",
    }

    def sidecar(title, text, day):
        time = {"formatted": f"Sep {day}, 2020, 1:00:00 PM UTC"}
        return json.dumps({"title": title, "description": text, "imageViews": "1", "taken": time})

    files = {"metadata.json": '{"title": "Our pets", "description": "All of them"}'}
    files["gone.jpg.supplemental-metadata.json"] = sidecar("gone.jpg", "a bus", 1)
    for day, (name, own) in enumerate(sidecar_of.items()):
        files |= {name: photo(name), own: sidecar(name, f"dog {day}", day)}
    for day in range(10, 30):
        files |= {f"{day}.jpg": photo("plain"), f"{day}.jpg.json": sidecar(f"{day}.jpg", "", day)}
    assert collect(files) == {name: (name, "", f"dog {n}") for n, name in enumerate(sidecar_of)}


@pytest.mark.parametrize("ending", ["txt", "json"])
def test_a_sidecar_may_spell_an_accent_otherwise(collect, ending):
    files = {"cafe\u0301.jpg": photo("dog"), f"caf\u00e9.{ending}": '["a dog"]'}
    files |= {"th\u00e9.jpg": photo("cat"), f"the\u0301.jpg.{ending}": '["a cat"]'}
    assert [own[2:] for own in collect(files).values()] == [("a dog",), ("a cat",)]


@pytest.mark.parametrize("kind", ["sidecars", "parquet", "table", "table and folders"])
@pytest.mark.parametrize(
    "split_of",
    [
        {"train": "train", "evaluation": "test"},
        {"train": "train", "eval": "test"},
        {"train": "train", "dev": "val", "eval": "test"},
        {"train": "train", "eval": "val", "test": "test"},
        {"partial-train": "train", "partial-validation": "val", "partial-test": "test"},
        {"train-part0": "train", "train-part1": "train", "test": "test"},
        {"pets_train": "train", "pets-test-2": "test"},
        {"bullet_train": "", "test_tube": "", "dog": ""},
    ],
    ids=" ".join,
)
def test_the_splits_that_folders_name(collect, split_of, kind):
    files, rows = {}, []
    for number, folder in enumerate(split_of):
        if kind == "parquet":
            files[f"{folder}/0000.parquet"] = table(held(folder))
        else:
            files[f"{folder}/p{number}.jpg"] = photo(folder)
            rows.append(f"p{number}.jpg,a dog")
        if kind == "sidecars":
            files[f"{folder}/p{number}.txt"] = "a dog"
    if kind.startswith("table"):
        files["all.csv"] = "\n".join(rows)
    found = collect(files, list(split_of), ["all.csv"]) if "folders" in kind else collect(files)
    assert {folder: own[1] for folder, own in found.items()} == split_of


def test_a_shops_links_are_offered_and_each_gets_the_caption(collect):
    links = "https://example.invalid/up/dog.jpg, https://example.invalid/up/cat.jpg"
    files = {f"shots/{word}.jpg": photo(word) for word in ("dog", "cat")}
    files["products.csv"] = f'ID,Description,Images,External URL\n100,two pets,"{links}",\n'
    files["products.csv"] += "101,a bus,https://example.invalid/up/bus.jpg,\n"
    files["products.csv"] += "102,a car,https://example.invalid/up/car.jpg,https://example.invalid"
    with pytest.raises(UserError, match="pass --image-column 'Images'"):
        collect(files)
    found = collect(files, image_column="Images", skip_missing=True)
    assert found == {word: (f"shots/{word}.jpg", "", "two pets") for word in ("dog", "cat")}


@pytest.mark.parametrize(
    ("review", "is_kept"),
    [
        ({"last_action": "rejected"}, False),
        ({"reviews": [{"id": 2, "accepted": False}, {"id": 1, "accepted": True}]}, False),
        ({"reviews": [{"accepted": False}, {"accepted": True}]}, True),
        ({"last_action": "updated", "reviews": [{"accepted": False}]}, True),
        ({"last_action": "fixed_and_accepted"}, True),
    ],
)
def test_a_rejected_annotation_is_left_out_and_counted(collect, review, is_kept):
    reviewed = task(f"{UPLOAD}2.png", "a mess", "a cat")
    reviewed["annotations"][0] |= review
    found = collect(LOOSE | {"project.json": json.dumps([reviewed])})
    assert found["cat"][2:] == ("a mess",) * is_kept + ("a cat",)
    assert ("rejected annotations" in collect.report.left_out) != is_kept


def test_a_systems_own_folders_are_passed_over(collect, tmp_path):
    own = ["@ann/1.jpg", "Recycled/2.HIF", "trash/3.jpg"]
    others = ["@eaDir/1.jpg", "#recycle", "in/#snapshot", "@Recycle", "$Recycle.Bin", "__MACOSX"]
    files = {name: photo(name) for name in own + [f"{folder}/4.jpg" for folder in others]}
    files |= {f"{name}.txt": "a dog" for name in files}
    assert list(collect(files)) == own
    assert list_photos(tmp_path / "pets") == [str(tmp_path / "pets" / name) for name in own]
    assert len(list_photos(tmp_path / "pets/#recycle")) == 1


@pytest.mark.parametrize("captions", [[], ["a.csv"]])
def test_an_emptied_folder_is_called_so(collect, captions):
    with pytest.raises(UserError, match=r"pets holds no (photos|images)\. Check the path"):
        collect({"a.csv": CSV, "1.txt": "a dog"}, captions=captions)


def test_a_shards_sidecars_may_have_any_ending(collect):
    files = {"1.jpg": photo("dog"), "1.txt": "tags", "1.en.txt": "a dog", "1.de.txt": "ein Hund"}
    found = collect({"a.tar": shard(files)}, sidecar_ending="en.txt")
    assert found == {"dog": ("1.jpg", "", "a dog")}


def test_a_shard_takes_captions_from_another_file(collect):
    files = {"a.tar": shard({"1.jpg": photo("dog"), "2.png": photo("cat")}), "new.csv": CSV}
    assert collect(files, ["a.tar"], ["new.csv"])["cat"] == ("2.png", "", "a cat")


def test_a_cut_shard_is_refused(collect):
    with pytest.raises(UserError, match=r"a\.tar cannot be read"):
        collect({"a.tar": shard({"1.txt": "a dog", "1.jpg": photo("dog" * 999)})[:2000]})
